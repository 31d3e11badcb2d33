"""Handing the kinds and options that our renderers lack to netplan, or else refusing them.

netplan ignores all its files over one fault. So it gets only the entries that need it, with those
that they are tied to, and on a running machine it is shown each file first.
"""

import os
import tempfile
from collections.abc import Collection
from typing import Any

import yaml
from msgspec import Struct, structs

from ebc_apply.network import fitting, live, managers
from ebc_apply.network.fitting import Fitted
from ebc_apply.tree.view import Tree
from ebc_core.runtime import log, network_files
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import invalid, place
from ebc_core.sections.network_model import Bond, Device, NetworkConfig, lower_links
from ebc_core.settings.network_layers import WIRED_KINDS
from ebc_core.settings.tree import Table

_SWITCH = "openvswitch"  # The key of Open vSwitch's own table, which is treated like an entry.
_ONLY_NETWORK_MANAGER = ("modems", "nm-devices")
_VIRTUAL_KINDS = ("bonds", "vlans", "bridges", "tunnels", "vrfs", "dummy-devices")

Path = tuple[str, ...]


def share(fitted: Fitted, strict: Collection[str], tree: Tree, acts_now: bool) -> Fitted:
    """Return `fitted` with netplan's files, and without what nothing here can apply.

    An entry in `strict` is an error if it cannot be applied. An option costs only itself.
    """
    network, files, handed = fitted.network, {}, set[str]()
    with log.errors_only():
        manager = managers.choose(network.renderer, tree)
    lacking = _lacking(network, manager)
    if not lacking and not any(network.devices()):
        # In netplan, this renderer alone gives NetworkManager every link.
        if manager == managers.NETWORK_MANAGER and managers.has_netplan(tree):
            files[_path("renderer")] = _text({"renderer": network.renderer})
        return fitted._replace(netplan_files=files)
    for keys in _groups(network, lacking):
        wanted = [path for key in keys for path in lacking.get(key, ())]
        text = _text(_document(network, keys, manager))
        is_new = tree.read(path := _path(keys[0])) != text
        problem = _missing(network, wanted, tree)
        is_checked = not problem and acts_now and is_new
        if is_checked and (problem := _refusal(text)) and any(key in strict for key in keys):
            raise invalid(f"{place('network', *wanted[0])} {problem}", ("network", *wanted[0]))
        if problem:
            fitted = _without(fitted, wanted, problem, strict)
        else:
            files[path] = text
            handed.update(keys)
    return fitted._replace(netplan_files=files, for_netplan=handed)


def virtual_links(text: str) -> set[str]:
    """Return the names of the links that one of our files has netplan create."""
    try:
        network = yaml.safe_load(text)["network"]
        kinds = (*_VIRTUAL_KINDS, "virtual-ethernets")
        return {str(key) for kind in kinds for key in network.get(kind, ())} - {"renderer"}
    except (yaml.YAMLError, TypeError, KeyError, AttributeError):  # Someone has edited it.
        return set()


def _lacking(network: NetworkConfig, manager: str) -> dict[str, list[Path]]:
    """Return the paths of what this manager's renderer lacks, by the key of their entry."""
    found: dict[str, list[Path]] = {_SWITCH: [(_SWITCH,)]} if network.openvswitch else {}
    for kind, key, device in network.devices():
        options = fitting.netplan_options(device)
        if managers.BY_RENDERER.get(device.renderer or "") == manager:
            options.remove("renderer")
        if kind == "wifis" and manager == managers.NETWORK_MANAGER:
            points = device.access_points.values()  # type: ignore[attr-defined]
            options = [each for each in options if each != "auth"]
            options += ["set-name"] * bool(getattr(device, "set_name", None))
            options += ["networkmanager"] * any(point.networkmanager for point in points)
        elif kind not in WIRED_KINDS:
            found[key] = [(kind, key)]
            continue
        if options:
            found[key] = [(kind, key, option) for option in dict.fromkeys(options)]
    return found


def _groups(network: NetworkConfig, wanted: Collection[str]) -> list[list[str]]:
    """Return the wanted keys in groups, each with all the entries that are tied to them."""
    ties: dict[str, list[str]] = {}
    pairs = [(_SWITCH, port) for port in network.patch_ports()]
    for _, key, device in network.devices():
        pairs += [(key, other) for other in (*lower_links(device), getattr(device, "peer", key))]
        if network.openvswitch and device.openvswitch is not None:
            pairs.append((key, _SWITCH))
    for one, other in pairs:
        ties.setdefault(one, []).append(other)
        ties.setdefault(other, []).append(one)
    groups, seen = [], set()
    for start in (key for key in wanted if key not in seen):
        seen.add(start)
        groups.append(group := [start])
        for key in group:
            group += [other for other in dict.fromkeys(ties.get(key, ())) if other not in seen]
            seen.update(ties.get(key, ()))
    return groups


def _path(key: str) -> str:
    return f"{network_files.NETPLAN_PREFIX}{key}.yaml"


def _document(network: NetworkConfig, keys: Collection[str], manager: str) -> Table:
    """Return netplan's document for the entries with these keys.

    Each kind names its renderer, since one for the whole file would apply to other files too.
    """
    document: Table = {_SWITCH: network.openvswitch} if _SWITCH in keys else {}
    devices = [each for each in network.devices() if each[1] in keys]
    has_switch = bool(document) or any(each.openvswitch is not None for _, _, each in devices)
    usual = "networkd" if has_switch or manager == managers.NETWORKD else "NetworkManager"
    for kind, key, device in devices:
        renderer = "NetworkManager" if kind in _ONLY_NETWORK_MANAGER else usual
        # netplan merges the entries of one key, and the image's own may have DHCP.
        off = {} if kind == "vrfs" else {"dhcp4": False, "dhcp6": False}
        entry = off | _given(device)
        document.setdefault(kind, {"renderer": renderer})[key] = entry
    return document


def _given(value: Any) -> Any:
    """Return a value as tables and lists, without the keys that have their defaults."""
    if isinstance(value, Struct):
        pairs = ((each, getattr(value, each.name)) for each in structs.fields(value))
        return {
            field.encode_name: _given(item)
            for field, item in pairs
            if item
            != (field.default_factory() if callable(field.default_factory) else field.default)
        }
    if isinstance(value, dict):
        return {key: _given(item) for key, item in value.items()}
    return list(map(_given, value)) if isinstance(value, list) else value


def _text(document: Table) -> str:
    whole = {"network": {"version": 2} | document}
    return network_files.HEADER + yaml.safe_dump(whole, sort_keys=False, width=10_000)


def _missing(network: NetworkConfig, wanted: list[Path], tree: Tree) -> str | None:
    """Say which program the image lacks for these paths, if any."""
    if not managers.has_netplan(tree):
        is_wifi = all(path[0] == "wifis" and len(path) == 2 for path in wanted)
        return f"needs {'NetworkManager or ' * is_wifi}netplan, which this image lacks"
    renderers: dict[Path, str | None] = {
        (kind, key, "renderer"): each.renderer for kind, key, each in network.devices()
    }
    for path in wanted:
        name = "NetworkManager" if path[0] in _ONLY_NETWORK_MANAGER else renderers.get(path)
        if name in managers.BY_RENDERER and not managers.is_usable(
            managers.BY_RENDERER[name], tree
        ):
            return f"needs {name}, which this image lacks"
    return None


def _refusal(text: str) -> str | None:
    """Show a file to this machine's netplan, under an empty root, and return its objection."""
    with tempfile.TemporaryDirectory(dir="/run") as root:
        os.makedirs(f"{root}/etc/netplan")
        with open(os.open(root + _path("new"), os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(text)
        try:
            live.run_netplan("generate", "--root-dir", root)
            live.run_netplan("get")  # A fault in a file of the image would cost ours too.
        except Failure as failure:
            return f"cannot be applied: {failure}"
    return None


def _without(fitted: Fitted, paths: list[Path], problem: str, strict: Collection[str]) -> Fitted:
    """Return `fitted` without these entries and options, and name each of them."""
    network = fitted.network
    devices = {key: device for _, key, device in network.devices()}
    for path in paths:
        if len(path) == 2 and path[1] in strict:
            raise invalid(f"{place('network', *path)} {problem}", ("network", *path))
        log.warn(f"{place('network', *path)} is left out: it {problem}")
        if len(path) == 3:
            devices[path[1]] = _without_option(devices[path[1]], path[2])
    gone = {path[1] for path in paths if len(path) == 2}
    return fitted._replace(network=fitting.without_entries(network.changed(devices), gone))


def _without_option(device: Device, option: str) -> Device:
    if option == "parameters" and isinstance(device, Bond):  # This mode works with any switch.
        parameters = structs.replace(device.parameters, mode="active-backup")
        return structs.replace(device, parameters=parameters)
    return structs.replace(device, **{option.replace("-", "_"): None})
