"""Telling from the providers' answers whether this is a new instance, and beginning one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import lookup
from ebc_core.state import in_force, instance
from ebc_core.state.instance import CLOUD_INIT, Instance
from ebc_orchestrator.gather import Run

# A new id on the same hardware is an edit. On other or unknown hardware, it is a clone.
SAME, EDITED, CLONED = "the same", "edited", "cloned"
# What cloud-init records where one of these platforms gives it no id. OpenNebula never does.
_CLOUD_INITS_STAND_INS = {"nocloud": "nocloud", "iid-dsovf": "vmware"}
_OPENNEBULA = "iid-dsopennebula"
_CLUSTER_KEYS = (state.CLUSTER_SYNC, state.CLUSTER_DATASTORE, state.CLUSTER_BOOTSTRAP)


class Finding(NamedTuple):
    successor: Instance | None = None  # After an edit: the record to store with the new settings.
    is_new: bool = False
    is_taking_over: bool = False


def look_at(runs: Sequence[Run]) -> Finding:
    """Compare a gather's answers with the known instance, and begin again if this is a clone."""
    if ids_in(runs):
        in_force.go_back_to_the_instance()
    known, is_followed = instance.known(), follows(runs)
    if known is None or (known.by_cloud_init and not is_followed):
        Instance({}).here(ids=ids_in(runs)).save()
        return Finding()
    change = judge(known, runs)
    is_taking_over = known.by_cloud_init or state.exists(state.TAKE_OVER_DUE)
    if change != SAME and not is_believed(known, lambda: runs):
        return Finding(is_taking_over=is_taking_over)
    if change == CLONED and (is_followed or instance.has_moved(known.machine)):
        begin_as_a_clone(successor(known, runs))
        return Finding(is_new=True)
    if change == EDITED and is_followed:
        known.save()  # A failure goes back to it.
        state.remove(state.TAKE_OVER_DUE)
        return Finding(successor(known, runs), is_new=True)
    as_seen(known, runs).save()
    return Finding(is_taking_over=is_taking_over)


def follows(runs: Sequence[Run]) -> bool:
    """Tell whether the image's layers set `follow-instance`, and note that for the units."""
    own = [run for run in runs if run.provider.role == "image"]
    wish = lookup(merge(x.layer.settings for x in own if x.layer), "provision", "follow-instance")
    if wish is None and any(run.error for run in own):
        return instance.is_followed()
    if wish is not True:
        state.remove(state.FOLLOWING)
    elif not state.exists(state.FOLLOWING):
        state.mark(state.FOLLOWING)
    return wish is True


def ids_in(runs: Sequence[Run]) -> dict[str, str]:
    """Return each source's id. On Azure and OpenStack the UUID is a real one, and on VMware not."""
    uuid, found = instance.machine().get("product_uuid", ""), {}
    for run in runs:
        settings = run.layer.settings if run.layer and run.provider.role == "facts" else {}
        is_vmware = lookup(settings, "platform", "name") == "vmware"
        if not instance.is_stand_in(id := instance.id_in(settings), uuid if is_vmware else ""):
            found[run.provider.name] = id
    return found


def judge(known: Instance, runs: Sequence[Run]) -> str:
    """Return SAME, EDITED or CLONED. Silence is the same instance."""
    ids, known_ids = ids_in(runs), _comparable_ids(known, runs)
    has_moved = instance.has_moved(known.machine)
    if ids and known_ids:
        is_new = not is_confirmed(known, runs)
    elif ids:
        is_new = has_moved
    elif has_moved and not (known.by_cloud_init or state.exists(state.SETTINGS)):
        is_new = True  # `reset` has asked for a first boot.
    else:  # The UUID serves, if any source has answered.
        is_new = (has_moved or CLOUD_INIT in known_ids) and _has_user_data(runs, bool(known_ids))
    if not is_new:
        return SAME
    return EDITED if known.is_identified() and not known.is_on_other_hardware() else CLONED


def is_believed(known: Instance, ask: Callable[[], Sequence[Run]]) -> bool:
    """Tell whether a change of instance counts. With allowed signers, an id is not enough."""
    if not node.takes_only_signed():
        return True
    from ebc_orchestrator import signed_only

    return signed_only.allows_a_new_instance(known, ask)


def is_confirmed(known: Instance, runs: Sequence[Run]) -> bool:
    """Tell whether a source gives an id that is known, and none has changed its own."""
    ids, before = ids_in(runs), {id.lower() for id in known.ids.values()}
    has_changed = any(known.ids.get(name, id).lower() != id.lower() for name, id in ids.items())
    return not has_changed and any(id.lower() in before for id in ids.values())


def as_seen(known: Instance, runs: Sequence[Run]) -> Instance:
    """Return the known instance with the runs' ids, and with the present hardware.

    If no source gave an id and the hardware is in doubt, the record stays as it is.
    """
    ids, known_ids = ids_in(runs), _comparable_ids(known, runs)
    is_in_doubt = known.is_on_other_hardware() if known_ids else instance.has_moved(known.machine)
    is_unseen = known.by_cloud_init and not known.machine and bool(known_ids)
    if not ids and (is_in_doubt or is_unseen or any(run.error for run in runs)):
        return known
    kept = {name: id for name, id in known_ids.items() if not (ids and name == CLOUD_INIT)}
    return known.here(ids=kept | ids, upgraded_on=None if ids else known.upgraded_on)


def successor(known: Instance, runs: Sequence[Run]) -> Instance:
    return Instance({}).here(ids=ids_in(runs), generation=known.generation + 1)


def begin_as_a_clone(new: Instance) -> None:
    """Forget the earlier instance, so that no failure goes back to it.

    The record comes last. After a kill before it, the next gather finds the clone again.
    """
    from ebc_core.state import given  # A reboot of the same instance does not need it.

    log.info("this disk belongs to a new instance, so this is a first boot")
    state.remove(state.GATHERED)
    state.mark(state.RENEWAL_DUE)
    if any(map(state.exists, _CLUSTER_KEYS)) and not state.exists(state.CLUSTER_LEFT):
        state.mark(state.CLUSTER_CLONED)
    given.before_settings_go()
    state.remove(state.HOST_KEY_OWNER)
    kept = (state.STEPS, state.REPORTS["gather"], state.FOLLOWING)
    for name in state.stored_files(state.RESET):
        if name.startswith(f"{state.DIRECTORY}/") and not name.startswith(kept):
            state.remove(name)
    new.save()


def _comparable_ids(known: Instance, runs: Sequence[Run]) -> dict[str, str]:
    """Return the known ids, but for one of cloud-init's that only stands for the lack of an id."""
    if not (id := known.ids.get(CLOUD_INIT, "").lower()):
        return known.ids
    names = {lookup(run.layer.settings, "platform", "name") or "" for run in runs if run.layer}
    is_stand_in = (
        id == instance.machine().get("product_uuid")
        or (id == _OPENNEBULA and "opennebula" in names)
        or (_CLOUD_INITS_STAND_INS.get(id) in names and not ids_in(runs))
    )
    return {} if is_stand_in else known.ids


def _has_user_data(runs: Sequence[Run], must_be_new: bool) -> bool:
    """Tell whether a source has user data. One that the disk brought along may not count."""
    found = [run for run in runs if not run.provider.role and run.readable()]
    if found and must_be_new:
        from ebc_core.state.delivered import read_delivery  # Few boots come here.

        with suppress(Failure):
            before = {layer.name: layer.settings for layer in read_delivery().layers}
            return any(
                not x.layer or x.layer.settings != before.get(x.provider.name) for x in found
            )
    return bool(found)
