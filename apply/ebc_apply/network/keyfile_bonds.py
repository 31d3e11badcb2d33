"""The sections of a keyfile for bonds and bridges.

NetworkManager refuses a whole profile over an option that the kernel would only pass over.
"""

from ebc_apply.network.ini import Pairs, Section, when
from ebc_core.sections.network_model import Bond, BondParameters, Bridge, BridgeParameters, Device

_BRIDGE_SECONDS = {
    "ageing-time": (0, 1_000_000),
    "forward-delay": (2, 30),
    "hello-time": (1, 10),
    "max-age": (6, 40),
}


def port(key: str, options: BridgeParameters) -> Section:
    return "bridge-port", [
        ("path-cost", options.path_cost.get(key) or None),
        ("priority", options.port_priority.get(key)),
    ]


def refused(device: Device) -> list[str]:
    """Return the keys of the parameters that are left out, or brought within their range."""
    if isinstance(device, Bond):
        return _refused_in_a_bond(device.parameters)
    if isinstance(device, Bridge) and (options := device.parameters):
        return [key for key, (given, used) in _bridge_times(options).items() if given != used]
    return []


def _in_units(time: int | str | None, unit_ms: int = 1) -> int | None:
    """Return a time as a whole number of units, rounded up. One without a suffix is kept."""
    if time is None or str(time).isdigit():
        return None if time is None else int(time)
    milliseconds = int(str(time).rstrip("ms")) * (1 if str(time).endswith("ms") else 1000)
    return -(-milliseconds // unit_ms)


def _refused_in_a_bond(options: BondParameters) -> list[str]:
    balances = options.mode in ("balance-tlb", "balance-alb")
    interval = _in_units(options.arp_interval)
    probes = interval and options.arp_ip_targets and not balances
    is_unwatched = _in_units(options.mii_monitor_interval) == 0
    found = {
        "primary": options.primary and not (balances or options.mode == "active-backup"),
        "lacp-rate": options.lacp_rate == "fast" and options.mode != "802.3ad",
        "arp-interval": interval and not probes,
        "arp-ip-targets": options.arp_ip_targets and not probes,
        "up-delay": is_unwatched and _in_units(options.up_delay),
        "down-delay": is_unwatched and _in_units(options.down_delay),
        "learn-packet-interval": options.learn_packet_interval == 0,
    }
    return [key for key, is_refused in found.items() if is_refused]


def bond(options: BondParameters, primary: str | None) -> Section:
    """Return the section [bond]. `primary` is the name of the bond's primary link."""
    left_out = _refused_in_a_bond(options)

    def unless_refused(key: str, value: object) -> object:
        return when(key not in left_out, value)

    return "bond", [
        ("mode", options.mode or "balance-rr"),
        ("lacp_rate", unless_refused("lacp-rate", options.lacp_rate)),
        ("miimon", _in_units(options.mii_monitor_interval)),
        ("min_links", options.min_links),
        ("xmit_hash_policy", options.transmit_hash_policy),
        ("ad_select", options.ad_select),
        ("all_slaves_active", when(options.all_members_active, 1)),
        ("arp_interval", unless_refused("arp-interval", _in_units(options.arp_interval))),
        ("arp_ip_target", unless_refused("arp-ip-targets", ",".join(options.arp_ip_targets))),
        ("arp_validate", options.arp_validate),
        ("arp_all_targets", options.arp_all_targets),
        ("updelay", unless_refused("up-delay", _in_units(options.up_delay))),
        ("downdelay", unless_refused("down-delay", _in_units(options.down_delay))),
        ("fail_over_mac", options.fail_over_mac_policy),
        ("num_grat_arp", options.gratuitous_arp),
        ("num_unsol_na", options.gratuitous_arp),
        ("packets_per_slave", options.packets_per_member),
        ("primary_reselect", options.primary_reselect_policy),
        ("resend_igmp", options.resend_igmp),
        ("lp_interval", options.learn_packet_interval or None),
        ("primary", unless_refused("primary", primary)),
    ]


def _bridge_times(options: BridgeParameters) -> dict[str, tuple[int, int]]:
    """Return the seconds that each key asks for, and the nearest that NetworkManager takes."""
    times = {}
    for key, (least, most) in _BRIDGE_SECONDS.items():
        if (given := _in_units(getattr(options, key.replace("-", "_")), 1000)) is not None:
            is_off = given == 0 and not options.stp
            times[key] = given, 0 if is_off else min(max(given, least), most)
    return times


def bridge(given: BridgeParameters | None) -> Section:
    # Without parameters, the kernel and networkd leave STP off, and NetworkManager would not.
    options = given or BridgeParameters(stp=False)
    times: Pairs = [(key, used) for key, (_, used) in _bridge_times(options).items()]
    return "bridge", [*times, ("priority", options.priority), ("stp", options.stp)]
