"""Spec 2: lists are joined, and their entries act one after another."""

from collections.abc import Sequence

from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import PATH_TABLES
from ebc_core.userdata.formats.ignition.config import Config
from ebc_core.userdata.formats.ignition.entries import Entry, entries
from ebc_core.userdata.formats.ignition.storage import spec_2_mounts


def combine(configs: Sequence[Config]) -> list[Entry]:
    mounts = spec_2_mounts(configs)
    found = [entry for config in configs for entry in entries(config, mounts)]
    paths: dict[str, Entry] = {}
    for section in PATH_TABLES:
        for entry in found:
            if entry.section == section:
                paths[entry.key] = _place(entry, paths.get(entry.key))
    named: dict[tuple[str, str], Entry] = {}
    for entry in found:
        if entry.section not in PATH_TABLES:
            _update(named.setdefault(entry[:2], entry._replace(fields={})), entry)
    return [*paths.values(), *named.values()]


def _place(entry: Entry, earlier: Entry | None) -> Entry:
    """What is at a path once this entry has acted on it."""
    fields = entry.fields
    if fields.pop("append", False):
        if fields.pop("overwrite", False):
            raise Failure(f"{entry.place} has both append and overwrite; keep one")
        added = fields.pop("contents", {})
        if earlier is not None and earlier.section != "files":
            raise Failure(f"{entry.place} appends to a directory")
        file = earlier or entry
        file.fields.update(fields)
        file.fields.setdefault("append", []).append(added)
        return file
    if entry.section == "files":
        contents = fields.get("contents", {})
        is_given = isinstance(contents, str) or contents.get("source") or contents.get("hash")
        if not is_given:  # Ignition would empty the file.
            fields.pop("contents", None)
            fields.pop("overwrite", None)
            if earlier is not None and earlier.section == "files":
                return earlier._replace(fields=earlier.fields | fields)
    elif entry.section == "links":
        fields.setdefault("overwrite", False)
    else:
        fields["parents"] = True
    may_replace = entry.section == "directories" or fields.get("overwrite", True)
    if earlier is not None and earlier.fields != fields and not may_replace:
        raise Failure(f"{entry.place} is given twice, and may not overwrite; keep one")
    return entry


def _update(whole: Entry, entry: Entry) -> None:
    fields = entry.fields
    if fields.pop("enable", False):
        fields.setdefault("enabled", True)
    for key, value in fields.items():
        if key == "dropins":
            whole.fields.setdefault(key, {}).update({n: text for n, text in value.items() if text})
        elif key == "partitions":
            whole.fields.setdefault(key, {}).update(value)
        elif key == "ssh-authorized-keys":
            whole.fields.setdefault(key, []).extend(value)
        elif value or key not in ("mask", "contents"):
            whole.fields[key] = value
