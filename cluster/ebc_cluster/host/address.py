"""The node's IP address. Once chosen, it stays for as long as the machine has it."""

import ipaddress
import re
import socket
import time
from contextlib import suppress

import msgspec

from ebc_cluster.host import netlink
from ebc_core import state
from ebc_core.runtime import files, log, node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient, Unreachable, retry

_RECORD = f"{state.CLUSTER_ADDRESS}/address.json"
# IPv6 often configures itself before DHCP answers, so the other family must wait its turn.
OTHER_FAMILY_WAIT = 10.0
_CONTAINER_INTERFACE = (
    r"docker|podman|cni|cali|cilium|lxc|flannel|kube-|weave|tunl|vxlan\.calico|nodelocaldns|virbr"
    r"|antrea|ovn-|br-[0-9a-f]{12}$|veth[0-9a-f]{7}"
)


class _Record(msgspec.Struct):
    address: str

    def __post_init__(self) -> None:
        ipaddress.ip_address(self.address)


def remembered() -> str | None:
    record = state.read_struct(_RECORD, _Record)
    return record.address if record else None


def remember_as(address: str) -> None:
    with files.lock(node.path(state.CLUSTER_ADDRESS)):
        if address != remembered():
            state.write_struct(_RECORD, _Record(address))


def changes_family(previous: str | None, address: str) -> bool:
    return (":" in address) != (":" in (previous or ""))


def all_present() -> set[str]:
    return {each.text for each in netlink.addresses()}


def choose(previous: str | None, earlier: set[str] | None = None) -> str | None:
    """The best address now. `earlier` are those that the machine had together with `previous`.

    An address of the other family counts only if it is new, or a DHCP outage would move a node to
    IPv6 for good. Without `earlier`, none is new.
    """
    present = netlink.addresses()
    if previous in [each.text for each in present]:
        return previous
    if previous:
        present = [
            each
            for each in present
            if not changes_family(previous, each.text)
            or (earlier is not None and each.text not in earlier)
        ]
    routes = netlink.default_routes()

    def route_rank(address: netlink.Address) -> int:
        for rank, route in enumerate(routes):
            on_link = (route.interface, route.is_ipv6) == (address.interface, ":" in address.text)
            if route.source == address.text or on_link:
                return 2 * rank + (route.source != address.text)
        return 2 * len(routes)

    ranked = [
        (changes_family(previous, a.text), route_rank(a), name == "lo", a.is_secondary, n, a.text)
        for n, a in enumerate(present)
        for name in [_name(a.interface)]
        if a.is_usable
        and (route_rank(a) < 2 * len(routes) or not re.match(_CONTAINER_INTERFACE, name))
    ]
    return min(ranked)[-1] if ranked else None


def _name(interface: int) -> str:
    with suppress(OSError):  # It may have gone this instant.
        return socket.if_indextoname(interface)
    return ""


def wait(remember: bool) -> str:
    """Wait for an address. If none comes soon, a node goes on with the one that it last had."""
    previous = remembered()
    wait_until = time.monotonic() + min(OTHER_FAMILY_WAIT, node.timeout() / 2)

    def attempt() -> str:
        found, may_wait = choose(previous), time.monotonic() < wait_until
        if found and not (may_wait and changes_family(previous, found)):
            return found
        if previous and not may_wait:
            log.warn(f"this node has no address; going on with its last, {previous}")
            return previous
        raise Unreachable("there is none yet")

    try:
        address = retry(attempt, "this node's IP address", Deadline())
    except Transient as failure:
        raise Failure(f"{failure}; bring up the network, or set cluster.node-ip") from None
    if remember and address != previous:
        remember_as(address)
    return address
