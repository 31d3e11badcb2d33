"""The fallback: whether the machine needs it, and which link then gets DHCP."""

import re
from collections.abc import Collection

from ebc_apply.network import foreign_files, links, live, managers
from ebc_apply.network.fitting import Fitted
from ebc_apply.network.foreign_files import File
from ebc_apply.network.links import Link
from ebc_apply.tree import history
from ebc_apply.tree.view import Tree
from ebc_core.runtime import log, network_files, node
from ebc_core.sections.network_model import Device, Ethernet, lower_links

KEY = "fallback"
PATHS = (
    f"{network_files.NETWORKD_PREFIX}{KEY}.network",
    f"{network_files.LATE_NETWORKD_PREFIX}{KEY}.network",
    f"{network_files.NETWORK_MANAGER_PREFIX}{KEY}.nmconnection",
)


class Rivals:
    """What configures the machine's links, apart from the fallback."""

    def __init__(self, fitted: Fitted, kept: Collection[str], tree: Tree) -> None:
        """`kept` has the paths of our files that other settings gave."""
        self._tree, self._present = tree, links.present()
        present = self._present or []
        self.given: list[File] = []  # The settings wrote these, and their manager reads them.
        self.unread: list[File] = []  # The settings wrote these for a link, in vain.
        self._image = None
        for file in foreign_files.found(tree):
            is_for_a_link = bool(file.links(present))
            if not history.is_written(file.path, tree):
                if is_for_a_link and managers.may_read(file, tree):
                    self._image = file.path
            elif managers.reads(file, tree):
                self.given.append(file)
            elif is_for_a_link:
                self.unread.append(file)
        ours = [foreign_files.ours(p, tree) for p in kept if not p.endswith((".link", ".netdev"))]
        files = [*self.given, *ours]
        direct = [file for file in files if file.links(present)]
        self._taken = {link.name for found in fitted.found.values() for link in found}
        self._taken.update(*(file.links(present) for file in direct))
        routing = files if any(file.builds_on_links() for file in direct) else direct
        self._has_radio = bool(fitted.network.wifis or fitted.network.modems)
        self.link: Link | None = None  # The one that `entry` has chosen.
        self._has_route = _has_route(fitted) or any(f.gives_route(present) for f in routing)

    def entry(self, acts_now: bool, wanted: Link | None = None) -> Ethernet | None:
        """Return the fallback's entry, or None if it is not needed or has no link."""
        if self._has_route:
            return None
        if self._present is None:
            log.info("the fallback's link is chosen at boot, since this root has no /sys")
            return None
        words = set(node.kernel_arguments()) - {"ip=off", "ip=none", "ip6=off", "ip6=none"}
        has_ip = any(word.startswith(("ip=", "ip6=")) for word in words)
        if source := "ip= on the kernel command line" if has_ip else self._image:
            log.info(f"the fallback is not needed: {source} configures a link")
            return None
        self.link = link = wanted or self._link(acts_now)
        if not link:
            if not (self._taken or self._has_radio):
                log.warn("the fallback finds no Ethernet link; is its driver in the image?")
            return None
        # A further link may have no DHCP server, and must not hold up network-online.target.
        is_further = any(_order(name) < _order(link.name) for name in self._taken)
        return Ethernet(
            match=links.exact_match(link, self._present),
            dhcp4=True,
            dhcp6=True,
            optional=is_further or self._has_radio,
            critical=link.carries_root,
        )

    def leases_name_servers(self) -> bool:
        """Tell whether a file of the settings has systemd-networkd take name servers from DHCP."""
        return any(
            re.search(r"(?im)^\s*DHCP\s*=\s*(yes|true|on|1|ipv[46])", file.text)
            and not re.search(r"(?im)^\s*UseDNS\s*=\s*(no|false|off|0)", file.text)
            for file in self.given
            if file.kind == "networkd" and file.links(self._present or [])
        )

    def other_links(self) -> list[Link]:
        """Return the links that the fallback could move to."""
        if not self.link or self.link.carries_root:
            return []
        return [
            link for link in self._candidates(links.present() or []) if link.mac != self.link.mac
        ]

    def _link(self, acts_now: bool) -> Link | None:
        candidates = self._candidates(self._present or [])
        earlier = "".join(self._tree.read(path) or "" for path in PATHS)
        if kept := next((link for link in candidates if f"={link.mac}\n" in earlier), None):
            return kept
        if acts_now and len(candidates) > 1 and not candidates[0].has_carrier:
            live.wait_for_a_carrier(candidates)
            candidates = self._candidates(links.present() or []) or candidates
        return next(iter(candidates), None)

    def _candidates(self, present: list[Link]) -> list[Link]:
        """Return the links that nothing configures, the root's first, then those with a carrier."""
        free = (link for link in present if not link.is_member and link.name not in self._taken)
        usable = (link for link in free if not link.name.startswith("veth"))
        return sorted(usable, key=lambda x: (not x.carries_root, not x.has_carrier, _order(x.name)))


def _order(name: str) -> tuple[bool, str]:
    """Sort eth0 first, and eth2 before eth10."""
    return name != "eth0", re.sub(r"[0-9]+", lambda number: number[0].zfill(15), name)


def _has_route(fitted: Fitted) -> bool:
    """Tell whether an entry gives DHCP or a default route to a link that this machine has."""
    devices = {key: device for _, key, device in fitted.network.devices()}
    there = {key for key, found in fitted.found.items() if found}
    while above := {k for k in devices.keys() - there if there & set(lower_links(devices[k]))}:
        there |= above
    return any(_leads_out(devices[key]) for key in there & devices.keys())


def _leads_out(device: Device) -> bool:
    routes = (r for r in device.routes if r.type == "unicast" and r.table in (None, 254))
    return not device.activation_mode and bool(
        (device.dhcp4 and device.dhcp4_overrides.use_routes)
        or (device.dhcp6 and not device.dhcp4)
        or device.gateway4
        or device.gateway6
        or any(route.destination.endswith("/0") for route in routes)
    )
