"""instance.json: which instance this disk belongs to, and on which hardware it last was.

An ordinary reboot loads this module, so it uses no struct.
"""

import os
from contextlib import suppress
from typing import Any

from ebc_core import state
from ebc_core.runtime import limits, node
from ebc_core.runtime.errors import Failure

CLOUD_INIT = "cloud-init"  # In `Instance.ids`, this stands for whichever source cloud-init read.
_CLOUD_INITS_ID = "/var/lib/cloud/data/instance-id"
_CLOUD_INIT_IS_OFF = "/etc/cloud/cloud-init.disabled"
# The units have the same condition. It serves a machine that has not gathered with -cloud yet.
_CLOUD_PACKAGE = "/usr/lib/early-boot-config/user-data.d/10-cloud.toml"
_UUIDS = ("product_uuid", "hypervisor_uuid")
_RANDOM_ADDRESS = "1"  # In a link's addr_assign_type.


class Instance:
    def __init__(self, record: dict[str, Any]) -> None:
        self.ids: dict[str, str] = dict(record.get("ids", {}))  # By the provider that gave each.
        self.machine: dict[str, str] = dict(record.get("machine", {}))
        links = record.get("links")  # None where they were never recorded.
        self.links: dict[str, str] | None = None if links is None else dict(links)
        # It counts the instances before this one. Commands run once in each.
        self.generation = int(record.get("generation", 0))
        # cloud-init has set the instance up, and we have not yet read what it did.
        self.by_cloud_init = bool(record.get("by_cloud_init"))
        # `machine()` at the upgrade from a release that followed no instance, until an id is seen.
        self.upgraded_on: dict[str, str] | None = record.get("upgraded_on")

    def is_identified(self) -> bool:
        """Tell whether the hardware was recorded with a UUID, and has one now."""
        return any(key in self.machine and key in machine() for key in _UUIDS)

    def is_on_other_hardware(self) -> bool:
        """Tell whether the firmware's ids, or all of the MAC addresses, have changed."""
        macs, before = set(links().values()), (self.links or {}).values()
        return has_moved(self.machine) or bool(macs and before and macs.isdisjoint(before))

    def has_new_link(self) -> bool:
        return self.links is not None and not set(links().values()) <= set(self.links.values())

    def here(self, **changes: Any) -> "Instance":
        """Return this instance as it is on the present hardware."""
        return Instance(vars(self) | {"machine": machine(), "links": links()} | changes)

    def save(self) -> None:
        with suppress(Failure):
            if state.read_record(state.INSTANCE) == vars(self):
                return
        state.write_record(state.INSTANCE, vars(self))


def known() -> Instance | None:
    """Return our record or, on a disk without one, what an earlier release or cloud-init knew."""
    with suppress(Failure, TypeError, ValueError):  # A damaged record must not stop a boot.
        if (record := state.read_record(state.INSTANCE)) is not None:
            return Instance(record)
    if state.exists(state.DELIVERY) or state.exists(state.GATHERED):
        return _of_the_delivery()
    return _of_cloud_init()


def generation() -> int:
    return found.generation if state.exists(state.INSTANCE) and (found := known()) else 0


def is_followed() -> bool:
    """Tell whether each boot starts the gather's unit, to ask for the instance."""
    return state.exists(state.FOLLOWING) or state.exists(_CLOUD_PACKAGE)


def id_in(settings: dict[str, Any]) -> str:
    """Return the instance id in one layer's facts, or "" if it has none."""
    facts = settings.get("platform")
    given = facts.get("instance-id") if isinstance(facts, dict) else None
    return str(given) if isinstance(given, str | int) else ""


def is_stand_in(id: str, uuid: str) -> bool:
    """Tell whether an id is only what a source says when its platform has given none."""
    return id.lower() in ("", "nocloud", uuid)


def machine() -> dict[str, str]:
    """Return the ids by which the firmware knows this machine. EC2 has its own in the tag."""
    identity = {
        "product_uuid": node.dmi("product_uuid").lower(),
        "board_asset_tag": node.dmi("board_asset_tag"),
        "hypervisor_uuid": node.sysfs("hypervisor/uuid"),
    }
    return {key: value for key, value in identity.items() if value}


def has_moved(recorded: dict[str, str]) -> bool:
    """Tell whether an earlier `machine()` was another machine, as after cloning a disk."""
    return any(recorded.get(key, now) != now for key, now in machine().items())


def links() -> dict[str, str]:
    """Return each network card's MAC address by its name. In a container, all links count."""
    folder, found = "class/net", {}
    for name in os.listdir(node.path(f"/sys/{folder}")) if state.exists(f"/sys/{folder}") else ():
        # A bond gives its members its own address.
        places = (f"{folder}/{name}/{each}" for each in ("bonding_slave/perm_hwaddr", "address"))
        mac = next(filter(None, map(node.sysfs, places)), "").lower()
        if mac.strip("0:") and node.sysfs(f"{folder}/{name}/addr_assign_type") != _RANDOM_ADDRESS:
            found[name] = mac
    cards = {name: found[name] for name in found if state.exists(f"/sys/{folder}/{name}/device")}
    return cards or found


def why_the_cluster_is_down() -> str:
    return (
        "this disk was copied from another instance with a cluster's keys on it, so the cluster's "
        "services stay down; start the node from a sealed image or, if it replaces that instance "
        f"for good, remove {state.CLUSTER_CLONED} and reboot"
    )


def note_the_installation() -> None:
    """Record the hardware on which a machine in service gets this release."""
    if state.exists(state.INSTANCE) or not (found := known()):
        return
    if found.by_cloud_init:  # While it was off, its id may have gone out of date.
        found.here(ids={} if state.exists(_CLOUD_INIT_IS_OFF) else found.ids).save()
    else:
        found.here(machine=found.machine, upgraded_on=machine()).save()


def stop_taking_over() -> None:
    """Have the next gather apply everything, even if cloud-init has set this instance up."""
    if (found := known()) and found.by_cloud_init:
        found.by_cloud_init = False
        found.save()


def _of_the_delivery() -> Instance:
    from ebc_core.state.delivered import read_delivery  # Only the boot after an upgrade needs it.

    with suppress(Failure):
        delivery = read_delivery()
        uuid = delivery.machine.get("product_uuid", "")
        ids = {layer.name: id_in(layer.settings) for layer in delivery.layers}
        ids = {name: id for name, id in ids.items() if not is_stand_in(id, uuid)}
        return Instance({"ids": ids, "machine": delivery.machine})
    return Instance({})


def _of_cloud_init() -> Instance | None:
    if os.path.islink(node.path(_CLOUD_INITS_ID, follow=False)):
        return None  # We have made that link, and cloud-init has a plain file.
    if not (id := (limits.read_node_file(_CLOUD_INITS_ID) or b"").strip()):
        return None
    from ebc_core.runtime import cloud_init  # Most disks have no such record.

    record = {"ids": {CLOUD_INIT: id.decode(errors="replace")}, "by_cloud_init": True}
    return None if cloud_init.is_enabled() else Instance(record)
