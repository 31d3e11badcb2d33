"""OpenStack's tree of metadata, in its service, its config drive, or another cloud's drive."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ebc_core import state
from ebc_core.runtime import limits, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings import instance_data
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats import json_reader
from ebc_providers.framework import discs, disk_names, facts, platform_network
from ebc_providers.framework.results import Facts, Found, from_facts, from_platform

DRIVE = f"{state.MEDIA}/config-2"
_EC2_ITEMS = ("instance-type", "local-ipv4", "public-ipv4")


class Tree(NamedTuple):
    """The files of one version: user_data, meta_data.json, network_data.json and so on."""

    prefix: str  # With a file's name after it, this names the file in messages.
    read: Callable[[str], bytes | None]
    content: Callable[[str], bytes | None]  # Reads a `content_path`, such as /content/0000.
    ec2_item: Callable[[str], object]  # The flavour and the addresses are in a second tree.
    user_data_name: str = ""  # For messages, where the prefix is no path.
    ec2_tree: Callable[[], Table] = dict  # All of that second tree.


def mounted() -> Tree | None:
    """The tree on this machine's config drive, if it has one."""
    if not os.path.lexists(node.path(f"{DRIVE}/openstack", follow=False)):
        return None
    names = discs.names(f"{DRIVE}/openstack")
    versions = [name for name in names if re.fullmatch(r"latest|\d{4}-\d\d-\d\d", name)]
    if not versions:
        raise Failure(f"{DRIVE}/openstack has no folder named latest; make the drive again")
    folder = f"{DRIVE}/openstack/{max(versions)}/"  # "latest" sorts after every date.

    def ec2_tree() -> Table:
        data = limits.read_node_file(path := f"{DRIVE}/ec2/latest/meta-data.json")
        return facts.json_object(data, path) if data else {}

    def read(name: str) -> bytes | None:
        return limits.read_node_file(folder + name)

    def content(path: str) -> bytes | None:
        return limits.read_node_file(f"{DRIVE}/openstack{path}")

    return Tree(folder, read, content, lambda name: ec2_tree().get(name), ec2_tree=ec2_tree)


def user_data(tree: Tree, variant: str) -> Found | None:
    own = {tree.user_data_name or f"{tree.prefix}user_data": tree.read("user_data")}
    if injected := _injected_files(tree):
        own = {f"the files in {tree.prefix}meta_data.json": injected, **own}
    return from_platform(
        own, lambda: read_facts(tree, variant, with_disks=True), lambda: vendor_data(tree)
    )


def _injected_files(tree: Tree) -> bytes | None:
    if b'"files"' not in (data := tree.read("meta_data.json") or b""):
        return None
    from ebc_providers.framework import injected_files  # Nova has deprecated them.

    document = facts.json_object(data, f"{tree.prefix}meta_data.json")
    settings = injected_files.as_settings(document, tree.content)
    if settings and node.takes_only_signed():
        log.warn("the injected files cannot be signed, so are left out; put them in the user data")
        return None
    return settings


def vendor_data(tree: Tree) -> dict[str, bytes]:
    vendor: dict[str, bytes] = {}
    for name in ("vendor_data.json", "vendor_data2.json"):
        for number, part in enumerate(_vendor_parts(tree.read(name), tree.prefix + name), 1):
            if part not in vendor.values():
                vendor[tree.prefix + name + f", item {number}" * (number > 1)] = part
    return vendor


def platform(tree: Tree, variant: str) -> Found:
    found = from_facts(read_facts(tree, variant), f"{tree.prefix}meta_data.json")
    return with_network(found, tree)


def with_network(found: Found, tree: Tree) -> Found:
    """Add the network in network_data.json, or else the file that meta_data.json points to."""
    data, desc = tree.read("network_data.json"), f"{tree.prefix}network_data.json"

    def read() -> object:
        return data and data.strip() and facts.json_object(data, desc)

    def read_file() -> bytes | None:
        meta_data = tree.read("meta_data.json") or b""
        if b"network_config" not in meta_data:
            return None
        document = facts.json_object(meta_data, f"{tree.prefix}meta_data.json")
        if not (path := facts.text(facts.pick(document, "network_config.content_path"))):
            return None
        if not re.fullmatch(r"/content/\w+", path) or (content := tree.content(path)) is None:
            raise Failure("its content_path names no file")
        return content

    described = platform_network.added(found, desc, read, is_openstack=True)
    if described is not found:
        return described
    return platform_network.added(found, f"{tree.prefix}meta_data.json: network_config", read_file)


def read_facts(tree: Tree, variant: str, with_disks: bool = False) -> Facts:
    desc = f"{tree.prefix}meta_data.json"
    if (data := tree.read("meta_data.json")) is None:
        raise Failure(f"there is no {desc}, which every OpenStack instance has")
    document = facts.json_object(data, desc)
    ec2 = _ec2_items(tree)
    table = facts.table(
        variant,
        instance_id=document.get("uuid"),
        hostname=document.get("hostname"),
        zone=document.get("availability_zone"),
        instance_type=ec2.get("instance-type"),
        private_ipv4=ec2.get("local-ipv4"),
        public_ipv4=ec2.get("public-ipv4"),
        tags=document.get("meta"),
        ssh_keys=document.get("public_keys"),
        disks=(with_disks or disk_names.has_further_disk()) and _disks(tree),
    )
    return Facts(table, facts.with_common_names(document, table), lambda: _ds(tree, variant))


def _ds(tree: Tree, variant: str) -> Table:
    """Return the two further documents that cloud-init has. A cloud may lack either."""
    found: Table = {"ec2_metadata": {}, "network_json": None}
    if variant == "openstack" and tree.prefix.startswith(DRIVE):
        found |= instance_data.named("configdrive")
    with suppress(Failure):  # The facts have warned of what cannot be read.
        found["ec2_metadata"] = tree.ec2_tree()
    with suppress(Failure):
        found["network_json"] = json_reader.loads(tree.read("network_data.json") or b"null")
    return found


def _disks(tree: Tree) -> dict[str, str]:
    """Return the flavour's disks. A drive has the mapping whole, and the service item by item."""
    mapping: object = None
    with suppress(Failure):  # `_ec2_items` has warned.
        mapping = disk_names.read_mapping(lambda name: facts.text(tree.ec2_item(name)) or "")
        mapping = mapping or tree.ec2_item("block-device-mapping")
    return disk_names.resolved(mapping)


def _ec2_items(tree: Tree) -> Table:
    """Return the items in EC2's format. A cloud may turn them off, which is no failure."""
    try:
        return {name: tree.ec2_item(name) for name in _EC2_ITEMS}
    except Failure as failure:
        log.advise(f"the platform's instance type and addresses are left out: {failure}")
        return {}


def _vendor_parts(data: bytes | None, desc: str) -> list[bytes]:
    """Vendor data is any JSON. We take text or a list of it, alone or as the member cloud-init."""
    try:
        value = json_reader.loads(data) if data and data.strip() else None
    except Failure as failure:
        log.advise(f"skipping vendor data: {desc}: {failure}")
        return []
    while isinstance(value, dict):
        value = value.get("cloud-init")
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | None) for item in items):
        log.advise(f"skipping what is not text in the vendor data {desc}")
    return [item.encode(errors="replace") for item in items if isinstance(item, str)]
