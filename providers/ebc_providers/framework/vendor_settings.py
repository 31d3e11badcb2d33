"""Leaving out what is invalid in vendor data, which the machine's owner cannot correct."""

import itertools

from ebc_core.runtime import log
from ebc_core.schema.parsing import check_new, parse
from ebc_core.schema.vendor_entries import ENTRY_DEPTH
from ebc_core.settings.merge import merge
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, dotted, lookup

_MOST_FAULTS = 50  # Each costs one more validation of the whole.


def made_users(settings: Table) -> list[str]:
    """Return the users that the settings make, and not those that only get a password."""
    users = entries(settings, "provision", "users")
    return [name for name, user in users if False not in (user, lookup(user, "create"))]


def leave_to_the_owner(vendor: Table, owners: Table, replaces_users: bool) -> None:
    """Take out of `vendor` what only the owner may decide, whichever format it came in."""
    paths: list[tuple[str, ...]] = [("required-providers",)]
    paths += [("users", name) for name in made_users(vendor) if replaces_users]
    if lookup(owners, "provision", "packages"):
        paths.append(("packages", "on-failure"))
    for *table, key in paths:
        if isinstance(parent := lookup(vendor, "provision", *table), dict):
            parent.pop(key, None)


def usable(vendor: Table, above: Table, name: str) -> Table:
    """The entries of `vendor` that are valid, both alone and under the settings `above`."""
    kept = _without_faults(merge([vendor]), {}, name)
    return _without_faults(kept, above, name) if above and not _fault(above) else kept


def _without_faults(vendor: Table, above: Table, name: str) -> Table:
    for _ in range(_MOST_FAULTS):
        if not (fault := _fault(merge([vendor, above]))):
            return vendor
        if not (removed := [entry for path in fault.paths if (entry := _remove(vendor, path))]):
            break
        log.warn(f"{name}: skipping {' and '.join(removed)}: {fault}")
    log.warn(f"skipping all of {name}: {fault}")
    return {}


def _fault(settings: Table) -> InvalidSetting | None:
    try:
        check_new(parse(settings))
    except InvalidSetting as fault:
        return fault
    return None


def _remove(settings: Table, path: KeyPath) -> str | None:
    """Remove the entry that holds `path`, and give its name."""
    keys = [str(key) for key in itertools.takewhile(lambda key: isinstance(key, str), path[1:])]
    # The cluster's settings make sense only as a whole.
    keys = keys[: 1 if keys[:1] == ["cluster"] else ENTRY_DEPTH]
    parent = lookup(settings, *keys[:-1])
    if not keys or not isinstance(parent, dict) or keys[-1] not in parent:
        return None
    del parent[keys[-1]]
    return dotted(("settings", *keys))
