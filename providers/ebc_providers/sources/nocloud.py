"""NoCloud, as Proxmox, libvirt, KubeVirt, Multipass and IBM Cloud use it."""

from contextlib import suppress

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_core.userdata import hand_over
from ebc_providers.framework import platform_network, seeds
from ebc_providers.framework.facts import yaml_object
from ebc_providers.framework.results import Facts, Found, from_facts, from_platform
from ebc_providers.framework.seeds import Seed

PRELOAD = ("ebc_core.userdata.formats.yaml_reader",)  # Both providers nearly always need it.


def user_data() -> Found | None:
    """Read user-data and vendor-data from a NoCloud seed.

    The seed is a disc labelled cidata, a folder in /var/lib/cloud/seed, or the place that
    ds=nocloud;s=URL names on the kernel command line or in the SMBIOS serial.
    """
    seeds.warn_of_misnamed_files()
    pointer, local, followed = _find()
    name, data = seeds.first([*followed, *local], "user-data")
    return from_platform(
        {name: data},
        lambda: _facts(pointer, [*local, *followed]),
        lambda: dict([seeds.first([*followed, *local], "vendor-data")]),
    )


def facts() -> Found | None:
    """Set settings.platform from a NoCloud seed's meta-data, and from ds=nocloud;i=ID;h=NAME.

    The seed's network-config becomes settings.provision.network.
    """
    pointer, local, followed = _find()
    if pointer is None and not local:
        log.info("no data: there is no NoCloud seed")
        return None
    name, data = _network(local, followed)
    try:
        described = _facts(pointer, [*local, *followed])
    except Failure:
        hand_over.give(platform_network.added(Found({}, ""), name, lambda: data).settings)
        raise
    found = from_facts(described, "NoCloud meta-data")
    return platform_network.added(found, name, lambda: data)


def _network(local: list[Seed], followed: list[Seed]) -> tuple[str, bytes | None]:
    """Return the network-config, or else the ifupdown text in meta-data, with its description."""
    name, data = seeds.first([*followed, *local], "network-config")
    for seed in () if data and data.strip() else (*local, *followed):
        with suppress(Failure):  # The facts tell of meta-data that cannot be read.
            meta_data = seed.read("meta-data") or b""
            desc = seed.describe("meta-data")
            if b"network-interfaces" in meta_data and (
                text := yaml_object(meta_data, desc).get("network-interfaces")
            ):
                return f"{desc}: network-interfaces", str(text).encode(errors="replace")
    return name, data


def _find() -> tuple[Table | None, list[Seed], list[Seed]]:
    """The pointer's meta-data, the seeds on the node, and the seed that a `seedfrom` names."""
    pointer = seeds.pointer()
    local: list[Seed] = [*seeds.local()]
    pointing = [seed for seed in local if b"seedfrom" in (seed.read("meta-data") or b"")]
    if not (seedfrom := _meta_data(pointer, pointing).get("seedfrom")):
        return pointer, local, []
    from ebc_providers.framework import seed_from  # It loads ssl, which a disc does not need.

    followed = seed_from.follow(seedfrom)
    return pointer, local, [followed] if followed else []


def _meta_data(pointer: Table | None, places: list[Seed]) -> Table:
    """Merge the meta-data. For each key the pointer wins, and then the first seed that has it."""
    merged: Table = {}
    for seed in reversed(places):
        merged |= yaml_object(seed.read("meta-data"), seed.describe("meta-data"))
    return merged | (pointer or {})


def _facts(pointer: Table | None, places: list[Seed]) -> Facts:
    meta_data = _meta_data(pointer, places)
    if not meta_data.keys() & {"instance-id", "instance_id"}:
        meta_data["instance-id"] = "nocloud"
    return seeds.facts_in(meta_data, "nocloud")
