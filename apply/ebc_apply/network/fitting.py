"""Fitting the settings to the links that this machine has. These functions change nothing."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from ebc_apply.network import links
from ebc_apply.network.links import Link
from ebc_core.runtime import log
from ebc_core.schema.provision import invalid, place
from ebc_core.sections.network_model import Match, NetworkConfig, lower_links
from ebc_core.settings.network_layers import KINDS


class Fitted(NamedTuple):
    network: NetworkConfig
    found: dict[str, list[Link]]  # The links that each Ethernet entry is for.

    def new_names(self) -> dict[str, str]:
        """By the links' present names."""
        pairs = ((self.found.get(k), each.set_name) for k, each in self.network.ethernets.items())
        return {
            found[0].name: new for found, new in pairs if found and new and found[0].name != new
        }

    def static_addresses(self) -> list[str]:
        """Those that should come up: the link is there, and is not optional."""
        return [
            address.partition("/")[0]
            for _, key, device in self.network.devices()
            if self.found.get(key, True) and not device.optional
            for address in device.addresses
        ]


def fit(network: NetworkConfig, present: list[Link] | None, strict: Collection[str]) -> Fitted:
    """`strict` has the keys of the entries from user data. A fault in another is only a warning."""
    found = {
        key: links.matching(key, each, present or []) for key, each in network.ethernets.items()
    }
    if not network.from_platform:
        network = _without(network, {key for _, key, _ in network.devices()} - set(strict))
    network = _without(network, _overridden(network, found, strict))
    ethernets = dict(network.ethernets)
    for key, device in network.ethernets.items() if present is not None else ():
        path, match = ("network", "ethernets", key), device.match or Match()
        problem = None
        if not found[key] and not device.optional:
            wanted = f"the MAC address {match.macaddress}" if match.macaddress else "a link"
            problem = f"{place(*path)} is for {wanted} that this machine does not have"
            problem += f"; it has {links.describe(present or [])}"
        elif device.set_name and len(found[key]) > 1:
            problem = f"{place(*path)} would give one name to {links.describe(found[key])}"
            ethernets[key] = replace(device, set_name=None)
        elif device.set_name and found[key] and not match.macaddress and found[key][0].driver:
            # At the next boot udev would compare `match.name` with the kernel's own name for it.
            ethernets[key] = replace(device, match=Match(macaddress=found[key][0].mac))
        if problem and key in strict and (match.macaddress or found[key]):
            raise invalid(problem, path)
        if problem:
            log.warn(problem)
    return Fitted(replace(network, ethernets=ethernets), {key: found[key] for key in ethernets})


def without_names(network: NetworkConfig, names: Collection[str]) -> NetworkConfig:
    """For links that could not be renamed, which must still be configured."""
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


def _without(network: NetworkConfig, keys: set[str]) -> NetworkConfig:
    """A bond, a VLAN or a bridge goes too when all that it is built on has gone."""
    gone = set(keys)
    while keys:
        lower = {key: lower_links(device) for _, key, device in network.devices()}
        keys = {key for key in lower.keys() - gone if lower[key] and gone.issuperset(lower[key])}
        gone |= keys
    kept = {
        kind: {key: device for key, device in getattr(network, kind).items() if key not in gone}
        for kind in KINDS
    }
    return replace(network, **kept)
