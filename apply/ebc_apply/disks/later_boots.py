"""What a later boot does when a disk has changed: the part of the settings that loses nothing."""

from ebc_apply.disks import growth
from ebc_apply.job import Action
from ebc_core import state
from ebc_core.schema.parsing import parse
from ebc_core.settings.tree import lookup
from ebc_core.state.phases import keys_of

# A machine that has no settings of ours was set up by cloud-init, which grows the root.
_WITHOUT_SETTINGS = {"provision": {"grow-root": True}}


def catch_up() -> list[Action]:
    settings = state.read_settings()
    given = (_WITHOUT_SETTINGS if settings is None else settings).get("provision", {})
    parsed = parse({"provision": {key: given[key] for key in keys_of("disks") if key in given}})
    provision = growth.without_what_is_disabled(parsed.provision)
    actions = growth.grow_root(provision.grow_root, False) if provision.grow_root else []
    scratch: list[str] = []
    if disks := lookup(settings, "platform", "disks"):
        from ebc_apply.disks import unasked  # Most nodes have one disk.

        provision, scratch = unasked.added(provision, disks), unasked.scratch_disks(disks)
    if provision.has("storage"):
        from ebc_apply.disks import storage  # Most nodes only grow their root.

        actions += storage.catch_up(provision, scratch)
    return actions
