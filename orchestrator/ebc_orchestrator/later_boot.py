"""The gather at a boot. After the first, it only asks whether this is still the same instance."""

import os
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import instance
from ebc_core.state.instance import Instance
from ebc_orchestrator import gather, instances, partner
from ebc_orchestrator.discover import Choice, discover

_WHOLE_GATHER = "ebc_orchestrator.run"  # An ordinary reboot loads none of it.
# Logins wait for a silent service this long, on other hardware and after a link was added.
_SECONDS_ON_OTHER_HARDWARE, _SECONDS_FOR_A_NEW_LINK = 120.0, 30.0


def gather_at_a_boot(choice: Choice, channel: partner.Channel | None = None) -> None:
    """Gather at a first boot, or at a later one that finds a new id or a failed edit undone.

    This is early-boot-config.service. The command `boot` calls it with a `channel`.
    """
    is_in_unit = channel is None
    is_later = state.exists(state.GATHERED) and instance.is_followed()
    if not is_later:
        import_module(_WHOLE_GATHER)  # This loads while the partner starts.
    channel = channel or partner.find()
    start = channel.receive() if channel else None
    if is_later:
        if not (start and _must_gather(choice)):
            return
        state.remove(state.GATHERED)
    import_module(_WHOLE_GATHER).gather_and_deliver(choice, None, channel, start, is_in_unit)


def is_in_the_unit() -> bool:
    return node.path(state.GATHER_RUNTIME) in os.environ.get("RUNTIME_DIRECTORY", "").split(":")


def _must_gather(choice: Choice) -> bool:
    """Ask the sources. Whatever goes wrong is silence, since the machine is in order as it is."""
    try:
        return _ask(instance.known() or Instance({}), choice)
    except (Failure, OSError) as error:
        log.warn(f"cannot tell whether this is the same instance: {describe_error(error)}")
        return False


def _ask(known: Instance, choice: Choice) -> bool:
    providers = discover(choice)

    def ask(role: str | None, seconds: float, is_local: bool = False) -> list[gather.Run]:
        chosen = [each for each in providers if each.role == role]
        runs = gather.run_all(chosen, min(seconds, node.timeout()), only_offline=is_local)
        for run in (each for each in runs if each.error):
            log.warn(f"{run.provider.name} has not answered: {run.error}")
        return runs

    def is_followed() -> bool:
        return instances.follows(ask("image", node.timeout()))

    is_other = known.is_on_other_hardware() or (known.by_cloud_init and not known.machine)
    has_changed = is_other or known.has_new_link()
    if has_changed and not is_followed():
        return False
    seconds = _SECONDS_ON_OTHER_HARDWARE if is_other else _SECONDS_FOR_A_NEW_LINK
    runs = ask("facts", seconds, is_local=True)
    # A clone may reach its service only over the network that its local sources describe.
    if has_changed and not (
        instances.ids_in(runs) and instances.judge(known, runs) == instances.CLONED
    ):
        runs = ask("facts", seconds)
    needs_proof = instance.has_moved(known.machine) or (is_other and known.by_cloud_init)
    if needs_proof and not instances.ids_in(runs) and not any(run.error for run in runs):
        runs += ask(None, seconds)
    change = instances.judge(known, runs)
    # A change from before the upgrade has been lived with, and an upgrade runs nothing again.
    is_old = known.upgraded_on == instance.machine() and not known.has_new_link()
    if is_old and change != instances.SAME and instance.has_moved(known.machine):
        return False
    if change != instances.SAME and not is_old:
        if not (has_changed or is_followed()):
            return False
        if not instances.is_believed(known, lambda: ask(None, seconds)):
            return False
        if change == instances.CLONED:  # Now, so that its own first network comes up.
            instances.begin_as_a_clone(instances.successor(known, runs))
        return True
    if _has_an_edit_failed() and instances.is_confirmed(known, runs):
        return True
    seen = instances.as_seen(known, runs)
    if has_changed and seen is not known:
        _take_the_network(runs)
    with suppress(OSError):  # On a full disk, the next boot finds the same again.
        seen.save()
    return False


def _has_an_edit_failed() -> bool:
    with suppress(Failure):  # A full disk leaves the record empty.
        return bool((state.read_record(state.ROLLED_BACK) or {}).get("is_of_an_edit"))
    return False


def _take_the_network(runs: Sequence[gather.Run]) -> None:
    """Put the platform's present network into the delivered settings, and nothing else."""
    from ebc_core.state.delivered import read_delivery  # An ordinary reboot needs none of these.
    from ebc_orchestrator import run

    networks: dict[str, Table] = {
        each.provider.name: network
        for each in runs
        if each.layer and each.provider.role == "facts"
        if (network := lookup(each.layer.settings, "provision", "network"))
    }
    delivery, has_changed = read_delivery(), False
    for layer in (each for each in delivery.layers if each.name in networks):
        provision = layer.settings.setdefault("provision", {})
        has_changed |= provision.get("network") != networks[layer.name]
        provision["network"] = networks[layer.name]
    if has_changed:
        state.mark(state.LINKS_DUE)
        run.redeliver(delivery)
