"""Fitting the settings to the links that this machine has. These functions change nothing."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from ebc_apply.network import links
from ebc_apply.network.links import Link
from ebc_core.runtime import log
from ebc_core.schema.provision import invalid, place
from ebc_core.sections.network_model import (
    Bond,
    Device,
    Ethernet,
    Match,
    NetworkConfig,
    lower_links,
)
from ebc_core.settings.network_layers import WIRED_KINDS

_NETPLAN_OPTIONS = (
    *("renderer", "ra_overrides", "optional_addresses", "networkmanager", "openvswitch", "auth"),
    *("hairpin", "port_mac_learning", "neigh_suppress", "wakeonwlan", "emit_lldp"),
    *("receive_checksum_offload", "transmit_checksum_offload", "large_receive_offload"),
    *("tcp_segmentation_offload", "tcp6_segmentation_offload"),
    *("generic_segmentation_offload", "generic_receive_offload"),
    *("virtual_function_count", "embedded_switch_mode", "delay_virtual_functions_rebind"),
)


class Fitted(NamedTuple):
    network: NetworkConfig
    found: dict[str, list[Link]]  # The links that each Ethernet entry is for.
    netplan_files: Mapping[str, str] = {}  # The text of each, by path.
    for_netplan: Collection[str] = ()  # The keys of the entries in them.

    def new_names(self) -> dict[str, str]:
        """By the links' present names."""
        pairs = ((self.found.get(k), each.set_name) for k, each in self.network.ethernets.items())
        return {
            found[0].name: new for found, new in pairs if found and new and found[0].name != new
        }

    def static_addresses(self) -> list[str]:
        """Those that should come up: the link is there, and is not optional."""
        apart = {
            member for vrf in self.network.vrfs.values() for member in vrf.get("interfaces", ())
        }
        return [
            address.partition("/")[0]
            for _, key, device in self.network.devices()
            if self.found.get(key, True) and key not in apart
            if not (device.optional or device.activation_mode)
            for address in device.cidrs
        ]


def fit(network: NetworkConfig, present: list[Link] | None, strict: Collection[str]) -> Fitted:
    """Fit the network's entries to the links that the machine has.

    `strict` has the keys of the entries from user data. A fault in another is only a warning.
    """
    found = {
        key: links.matching(key, each, present or []) for key, each in network.ethernets.items()
    }
    if not network.from_platform:
        network = without_entries(network, {key for _, key, _ in network.devices()} - set(strict))
    network = without_entries(network, _overridden(network, found, strict))
    ethernets = dict(network.ethernets)
    for key, device in network.ethernets.items() if present is not None else ():
        path, match = ("network", "ethernets", key), device.match or Match()
        problem = None
        # A virtual function appears only once netplan has made it.
        if not (found[key] or device.optional or device.link or (match.name or key) == "lo"):
            wanted = f"the MAC address {match.macaddress}" if match.macaddress else "a link"
            problem = f"{place(*path)} is for {wanted} that this machine does not have"
            problem += f"; it has {links.describe(present or [])}"
        elif device.set_name and len(found[key]) > 1:
            problem = f"{place(*path)} would give one name to {links.describe(found[key])}"
            ethernets[key] = replace(device, set_name=None)
        elif len(found[key]) == 1:
            ethernets[key] = _for_link(device, found[key][0], present or [], path)
        if any(link.carries_root for link in found[key]):
            ethernets[key] = replace(ethernets[key], critical=True)
        if problem and key in strict and (match.macaddress or found[key]):
            raise invalid(problem, path)
        if problem:
            log.warn(problem)
    return Fitted(replace(network, ethernets=ethernets), {key: found[key] for key in ethernets})


def _for_link(device: Ethernet, link: Link, present: list[Link], path: tuple[str, ...]) -> Ethernet:
    """Return the entry in a form in which the managers find this link, now and at later boots."""
    match, exact = device.match or Match(), links.exact_match(link, present)
    if link.carries_root and link.has_carrier and device.set_name not in (None, link.name):
        log.warn(f"{place(*path, 'set-name')} is not followed: the root needs {link.name} up")
        return replace(device, set_name=None, match=exact)
    if link.mac == (device.macaddress or "").lower():  # Its permanent address is hidden now.
        if not match.macaddress:
            return device
        exact = replace(exact, macaddress=exact.macaddress and match.macaddress)
    exact = replace(exact, driver=exact.driver or match.driver, name=exact.name or match.name)
    if device.set_name and link.driver:
        # At the next boot udev would compare a name with the kernel's own name for the link.
        return replace(device, match=replace(exact, name=None))
    keeps_its_name = device.set_name in (None, link.name)
    return replace(device, match=exact) if match.macaddress and keeps_its_name else device


def netplan_options(device: Device) -> list[str]:
    """Return the entry's keys that our renderers lack."""
    names = [name for name in _NETPLAN_OPTIONS if getattr(device, name, None) is not None]
    if isinstance(device, Ethernet) and device.link:
        names.append("link")
    if isinstance(device, Bond) and device.parameters.mode in ("balance-tcp", "balance-slb"):
        names.append("parameters")
    if device.macaddress and ":" not in device.macaddress:  # A policy, such as random.
        names.append("macaddress")
    return [name.replace("_", "-") for name in names]


def may_need_netplan(network: NetworkConfig) -> bool:
    devices = list(network.devices())
    is_only_a_renderer = network.renderer == "NetworkManager" and not (devices or network.fallback)
    return bool(network.openvswitch or is_only_a_renderer) or any(
        kind not in WIRED_KINDS or netplan_options(device) for kind, _, device in devices
    )


def without_names(network: NetworkConfig, names: Collection[str]) -> NetworkConfig:
    """Return the network without these `set-name`s, for links that could not be renamed."""
    ethernets = {
        key: replace(device, set_name=None) if device.set_name in names else device
        for key, device in network.ethernets.items()
    }
    return replace(network, ethernets=ethernets)


def _overridden(
    network: NetworkConfig, found: dict[str, list[Link]], strict: Collection[str]
) -> set[str]:
    """The platform's entries for a link that user data configures under another key."""

    def identities(key: str) -> set[str]:
        device = network.ethernets[key]
        match = device.match or Match(name=key)
        said = (device.set_name or match.name, (match.macaddress or "").lower())
        return {link.name for link in found[key]} or set(filter(None, said))

    taken = {each: key for key in network.ethernets if key in strict for each in identities(key)}
    overridden = set()
    for key in network.ethernets.keys() - set(strict):
        if shared := identities(key) & taken.keys():
            winner = place("network", "ethernets", taken[min(shared)])
            log.advise(
                f"the platform's entry {key} is left out, since {winner} is for the same link"
            )
            overridden.add(key)
    return overridden


def without_entries(network: NetworkConfig, keys: set[str]) -> NetworkConfig:
    """A bond, a VLAN or a bridge goes too when all that it is built on has gone."""
    gone = set(keys)
    lower = {key: lower_links(device) for _, key, device in network.devices()}
    while keys:
        keys = {key for key in lower.keys() - gone if lower[key] and gone.issuperset(lower[key])}
        gone |= keys
    return network.changed(dict.fromkeys(gone)) if gone else network
