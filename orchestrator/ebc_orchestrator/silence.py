"""Refusing a gather in which a platform has fallen silent, and would take the way in with it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

from ebc_core import state
from ebc_core.logins.keys import key_fault
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure
from ebc_core.settings import network_layers, platform
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import in_force
from ebc_core.state.delivered import Delivery
from ebc_core.state.safe_mode import saved_on_this_machine
from ebc_orchestrator.gather import Run

_LOGINS = ("ssh-authorized-keys", "ssh-import-ids", "password-hash")
_LOST = (
    "it gave this machine's {} before, and gives none now; try again when its disc or service is "
    "back, or run `early-boot-config reset` to go on without it"
)
_LAST_KEYS = (
    "it has no SSH key for this machine any more, and nobody else could log in; add a key there or "
    "in the user data, and the earlier ones are removed"
)


def refuse(runs: Sequence[Run]) -> None:
    """Fail each source that gave this machine's facts, keys or network before, and none now."""
    earlier = _layers_in_force() if in_force.has_settings() else _facts_of_safe_mode()
    for run in (each for each in runs if not each.error):
        name, role = run.provider.name, run.provider.role
        had = list(_essentials(earlier.get(name, {})))
        if role == "facts":
            has = list(_essentials(run.layer.settings if run.layer else {}))
            lost = [what for what in had if what not in has]
        else:  # User data that is there says what its owner wants, and so does a deleted file.
            is_silent = not (run.layer and run.layer.settings) and "-local-" not in name
            lost = had if is_silent and role is None else []
        # A source may vouch that the owner has taken the keys away, and that none went missing.
        if lost == ["SSH keys"] and run.layer and lookup(run.layer.settings, "platform", "no-keys"):
            if not any(_gives_logins(each) for each in runs):
                run.layer, run.error = None, _LAST_KEYS
        elif lost:
            run.layer, run.error = None, _LOST.format(lost[0])


def _gives_logins(run: Run) -> bool:
    return run.layer is not None and "logins" in _essentials(run.layer.settings)


def _layers_in_force() -> dict[str, Table]:
    name = in_force.name_of(state.DELIVERY) if in_force.is_being_replaced() else state.DELIVERY
    with suppress(Failure):  # The gather is about to replace the damaged record.
        if delivery := state.read_struct(name, Delivery):
            return {layer.name: layer.settings for layer in delivery.layers}
    return {}


def _facts_of_safe_mode() -> dict[str, Table]:
    saved = saved_on_this_machine()
    return {name: layer for name, layer in saved.layers.items() if name not in saved.user_data}


def _essentials(settings: Table) -> Iterator[str]:
    facts = platform.read(settings.get("platform"))
    accounts = [user for _, user in entries(settings, "provision", "users")]
    accounts.append(lookup(settings, "provision", "default-user"))
    if settings.get("platform"):
        yield "facts"
    if "instance-id" in facts.values:
        yield "instance id"
    keys = chain(facts.ssh_keys, *facts.users.values())
    has_keys = lookup(settings, "platform", "accounts-left-to") or not all(map(key_fault, keys))
    if has_keys and not node.takes_only_signed():  # They may be from before the allowed signers.
        yield "SSH keys"
    if any(lookup(each, key) for each in accounts for key in _LOGINS):
        yield "logins"
    if network_layers.keys(settings):
        yield "network"
