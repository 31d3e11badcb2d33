"""No key of a platform's network is dropped in silence: it changes a file, or gets a warning.

The keys are those of cloud-init's schema for version 1, netplan's parser and Nova's schema.
"""

import copy

import pytest
import yaml

from support.network import (
    MAC,
    NETWORK_MANAGER,
    NETWORKD,
    OTHER_MAC,
    add_manager,
    add_netplan,
    apply_network,
    from_platform,
)

pytestmark = pytest.mark.slow

VERSION_1 = """
config:
- {type: physical, name: eth0, subnets: [{type: static, address: 192.0.2.7, gateway: 192.0.2.1,
   routes: [{network: 10.0.0.0}]}]}
- {type: bond, name: b, bond_interfaces: [eth1], params: {}}
- {type: bridge, name: br, bridge_interfaces: [eth2], params: {}}
- {type: vlan, name: v, vlan_link: eth0, vlan_id: 7, subnets: [{type: dhcp}]}
- {type: nameserver, address: 192.0.2.53}
- {type: route, network: 10.1.0.0, gateway: 192.0.2.1}
"""
LINK_1 = (
    f"name: x, mac_address: '{MAC}', mtu: 1400, accept-ra: true, subnets: [type: dhcp6], new: 1"
)
ROUTE_1 = (
    "network: 10.2.0.0, destination: 10.3.0.0, netmask: 255.0.0.0, gateway: 192.0.2.2, metric: 5"
)
BOND_1 = """active_slave: eth1, ad_actor_key: 1, ad_actor_sys_prio: 1, ad_actor_system: x,
    ad_aggregator: 1, ad_num_ports: 1, ad_partner_key: 1, ad_partner_mac: x, ad_select: count,
    ad_user_port_key: 1, all_slaves_active: 1, arp_all_targets: all, arp_interval: 5,
    arp_ip_target: 192.0.2.1, arp_validate: all, downdelay: 200, fail_over_mac: active,
    lacp_rate: fast, lp_interval: 2, miimon: 100, mii_status: up, min_links: 1, mode: 802.3ad,
    num_grat_arp: 2, num_unsol_na: 2, packets_per_slave: 2, peer_notif_delay: 1, primary: eth1,
    primary_reselect: better, queue_id: 1, resend_igmp: 2, slaves: eth7, tlb_dynamic_lb: 1,
    updelay: 200, use_carrier: 1, xmit_hash_policy: layer3+4"""
KEYS_1 = {
    "": "new: 1",
    "config/0": f"{LINK_1}, keep_configuration: true, wakeonlan: true",
    "config/0/subnets/0": """type: dhcp6, control: manual, address: 192.0.2.8, prefix: 25,
        netmask: 255.255.0.0, broadcast: 192.0.2.9, gateway: 192.0.2.2, metric: 5, scope: link,
        dns_nameservers: [192.0.2.54], dns_search: [a.test], pointopoint: 192.0.2.1, routes: []""",
    "config/0/subnets/0/routes/0": ROUTE_1,
    "config/1": f"{LINK_1}, bond_interfaces: [eth7]",
    "config/1/params": ", ".join(f"bond-{each.strip()}" for each in BOND_1.split(",")),
    "config/2": f"{LINK_1}, bridge_interfaces: [eth7]",
    "config/2/params": f"""bridge_ageing: 9, bridge_bridgeprio: 9, bridge_fd: 9, bridge_hello: 3,
        bridge_hw: '{MAC}', bridge_maxage: 9, bridge_maxwait: 9, bridge_pathcost: [eth2 9],
        bridge_portprio: [eth2 9], bridge_ports: [eth7],
        bridge_stp: 'on', bridge_waitport: [1 x]""",
    "config/3": f"{LINK_1}, vlan_link: eth7, vlan_id: 8",
    "config/3/subnets/0": """metric: 5, address: 192.0.2.8, netmask: 24, gateway: 192.0.2.2,
        dns_nameservers: [192.0.2.54], routes: [network: 10.4.0.0]""",
    "config/4": "address: [192.0.2.54], search: [a.test], interface: v",
    "config/5": ROUTE_1,
}

VERSION_2 = """
ethernets:
  e: {match: {name: eth0}, dhcp4: true, dhcp6: true, addresses: [192.0.2.7/24], nameservers: {},
      dhcp4-overrides: {}, dhcp6-overrides: {}, routes: [to: 10.0.0.0/8],
      routing-policy: [from: 10.0.0.0/8]}
  idle: {}
  eth1: {}
  eth2: {}
bonds: {b: {interfaces: [eth1], parameters: {}}}
bridges: {br: {interfaces: [eth2], parameters: {}}}
vlans: {v: {id: 7, link: e}}
"""
OVERRIDES = """hostname: x, route-metric: 5, send-hostname: false, use-dns: false,
    use-domains: route, use-hostname: false, use-mtu: false, use-ntp: false, use-routes: false"""
COMMON_2 = f"""accept-ra: false, activation-mode: 'off', addresses: [192.0.2.8/24], critical: true,
    ignore-carrier: true, dhcp4: true, dhcp6: true, dhcp-identifier: mac, gateway4: 192.0.2.1,
    dhcp4-overrides: {{use-dns: false}}, dhcp6-overrides: {{use-dns: false}}, mtu: 1400,
    ra-overrides: {{table: 7}}, gateway6: 'fe80::1', ipv6-address-generation: stable-privacy,
    ipv6-address-token: '::7', ipv6-mtu: 1300, ipv6-privacy: true, link-local: [ipv4],
    macaddress: '{MAC}', nameservers: {{addresses: [192.0.2.53]}}, optional: true,
    optional-addresses: [dhcp4], renderer: sriov, routes: [to: 10.1.0.0/16], hairpin: true,
    routing-policy: [to: 10.1.0.0/16], port-mac-learning: false, neigh-suppress: true,
    networkmanager: {{name: x}}, openvswitch: {{}}, new: 1"""
KEYS_2 = {
    "": """wifis: {w: {access-points: {a: {}}}}, modems: {m: {apn: x}}, vrfs: {r: {table: 7}},
        tunnels: {t: {mode: gre}}, dummy-devices: {d: {}}, nm-devices: {n: {}}, new: 1,
        virtual-ethernets: {p: {peer: q}, q: {peer: p}}, openvswitch: {protocols: [OpenFlow13]}""",
    "ethernets/idle": f"""{COMMON_2}, match: {{name: eth7}}, wakeonlan: true, emit-lldp: true,
        wakeonwlan: [any], receive-checksum-offload: false, transmit-checksum-offload: false,
        tcp-segmentation-offload: false, tcp6-segmentation-offload: false, link: e,
        generic-segmentation-offload: false, generic-receive-offload: false, auth: {{method: tls}},
        large-receive-offload: false, virtual-function-count: 2, embedded-switch-mode: legacy,
        delay-virtual-functions-rebind: true, infiniband-mode: connected, set-name: x""",
    "ethernets/e": "set-name: x, addresses: [192.0.2.7/24: {label: x}], dhcp-identifier: mac",
    "ethernets/eth1": "addresses: [192.0.2.9/24], dhcp4: true",
    "ethernets/e/match": f"name: eth7, macaddress: '{MAC}', driver: [a, b]",
    "ethernets/e/nameservers": "addresses: ['2001:db8::53'], search: [a.test]",
    "ethernets/e/dhcp4-overrides": OVERRIDES,
    "ethernets/e/dhcp6-overrides": OVERRIDES,
    "ethernets/e/routes/0": """from: 192.0.2.7, on-link: true, scope: host, table: 7, type: nat,
        to: default, via: 192.0.2.1, metric: 5, mtu: 1400, congestion-window: 9,
        advertised-receive-window: 9, advertised-mss: 1400""",
    "ethernets/e/routing-policy/0": """from: 10.1.0.0/16, to: 10.1.0.0/16, mark: 7, priority: 7,
        table: 7, type-of-service: 8""",
    "bonds/b": "interfaces: [idle], mtu: 1400",
    "bonds/b/parameters": """mode: balance-tcp, lacp-rate: fast, mii-monitor-interval: 9,
        min-links: 1, transmit-hash-policy: layer2, ad-select: count, all-slaves-active: true,
        all-members-active: true, arp-interval: 9, arp-ip-targets: [192.0.2.1], arp-validate: all,
        arp-all-targets: all, up-delay: 9, down-delay: 9, fail-over-mac-policy: active,
        gratuitous-arp: 2, gratuitious-arp: 2, packets-per-slave: 2, packets-per-member: 2,
        primary-reselect-policy: better, resend-igmp: 2, learn-packet-interval: 2, primary: eth1""",
    "bridges/br/parameters": """ageing-time: 9, aging-time: 9, forward-delay: 9, hello-time: 3,
        max-age: 9, path-cost: {eth2: 9}, port-priority: {eth2: 9}, priority: 9, stp: false""",
    "vlans/v": f"id: 8, link: idle, macaddress: '{MAC}'",
}

WIFI = """
wifis:
  idle: {access-points: {a: {}}}
  w:
    dhcp4: true
    access-points:
      home: {password: '01234567'}
      work: {auth: {key-management: eap, method: tls}}
      wpa3: {auth: {key-management: sae, password: '01234567'}}
      open: {auth: {key-management: none}}
  hot: {addresses: [192.0.2.7/24], access-points: {mine: {mode: ap}}}
"""
LOGIN = """method: peap, identity: a, anonymous-identity: b, ca-certificate: /c, phase2-auth: pap,
    client-certificate: /d, client-key: /e, client-key-password: f, password: '76543210', new: 1"""
KEYS_WIFI = {
    "wifis/idle": f"""{COMMON_2}, match: {{name: wlan7}}, set-name: x, regulatory-domain: GB,
        wakeonlan: true, wakeonwlan: [any], emit-lldp: true, auth: {{key-management: sae}}""",
    "wifis/w": "auth: {key-management: sae}",
    "wifis/w/access-points/home": f"""password: '76543210', mode: adhoc, bssid: '{MAC}', band: 5GHz,
        channel: 6, hidden: true, networkmanager: {{name: x}}, new: 1""",
    "wifis/w/access-points/work": "password: '76543210'",
    "wifis/w/access-points/work/auth": f"{LOGIN}, key-management: 802.1x",
    "wifis/w/access-points/wpa3": "password: '76543210'",
    "wifis/w/access-points/wpa3/auth": f"{LOGIN}, key-management: psk",
    "wifis/w/access-points/open": "password: '76543210'",
    "wifis/w/access-points/open/auth": LOGIN,
    "wifis/hot": """addresses: [192.0.2.7/24, 192.0.2.8/24], dhcp4: true, gateway4: 192.0.2.1,
        routes: [to: 10.1.0.0/16], routing-policy: [to: 10.1.0.0/16],
        nameservers: {addresses: [192.0.2.53]}""",
}
FOR_NETPLAN = """
ethernets: {e: {}}
modems: {m: {}}
tunnels: {t: {mode: vxlan}}
"""
KEYS_FOR_NETPLAN = {
    "modems/m": """apn: a, auto-config: true, device-id: a, network-id: a, number: a, password: a,
        pin: '0123', sim-id: a, sim-operator-id: a, username: a""",
    "tunnels/t": """local: 192.0.2.7, remote: 192.0.2.1, ttl: 9, key: 9, keys: {input: 9}, mark: 9,
        port: 9, peers: [keepalive: 9], link: e, ageing: 9, aging: 9, id: 9, limit: 9,
        type-of-service: 9, flow-label: 9, do-not-fragment: false, short-circuit: false,
        arp-proxy: false, mac-learning: false, notifications: [l2-miss], checksums: [udp],
        extensions: [group-policy], port-range: [9, 10]""",
}

OPENSTACK = f"""
links:
- {{id: a, type: phy, ethernet_mac_address: '{MAC}'}}
- {{id: b, type: phy, ethernet_mac_address: '{OTHER_MAC}'}}
- {{id: c, type: bond, bond_links: [b]}}
- {{id: d, type: vlan, vlan_link: c, vlan_id: 7}}
networks:
- {{link: a, type: ipv4, ip_address: 192.0.2.7, routes: [network: 10.0.0.0]}}
- {{link: d, type: ipv4_dhcp}}
services: [{{type: dns, address: 192.0.2.53}}]
"""
NEW_MAC, DNS = "'52:54:00:00:00:09'", "services: [{type: dns, address: 192.0.2.54}], new: 1"
NETWORK = f"""link: c, type: ipv6_slaac, gateway: 192.0.2.1, metric: 5, routes: [network: 10.1.0.0],
    dns_nameservers: [192.0.2.55], dns_search: [a.test], broadcast: 192.0.2.9, scope: link, {DNS}"""
KEYS_OPENSTACK = {
    "": DNS,
    "links/0": f"ethernet_mac_address: {NEW_MAC}, mtu: 1400, name: x, new: 1",
    "links/2": f"""ethernet_mac_address: {NEW_MAC}, mtu: 1400, name: x, bond_links: [a],
        bond_mode: 802.3ad, bond_miimon: 9, bond_xmit_hash_policy: layer2, bond_new: 1""",
    "links/3": f"vlan_mac_address: {NEW_MAC}, mtu: 1400, name: x, vlan_id: 8, vlan_link: a",
    "networks/0": f"{NETWORK}, ip_address: 192.0.2.8, netmask: 255.255.0.0",
    "networks/1": NETWORK,
    "networks/0/routes/0": f"{ROUTE_1}, {DNS}",
    "services/0": "type: ntp, address: 192.0.2.54, new: 1",
}
# NetworkManager does not wait for a link that is missing, and keeps a static address as it stops.
HOLD_ALREADY = {
    NETWORKD: (),
    NETWORK_MANAGER: ("optional", "control", "critical", "keep_configuration"),
}
# Options for DHCP, on a link that does not use it.
WITHOUT_DHCP = [
    (f"{kind}/idle", f"dhcp{x}")
    for kind in ("ethernets", "wifis")
    for x in ("4-overrides", "6-overrides", "-identifier")
]


@pytest.mark.parametrize("has_netplan", [False, True])
@pytest.mark.parametrize("manager", [NETWORKD, NETWORK_MANAGER])
@pytest.mark.parametrize(
    ("text", "keys"),
    [(VERSION_1, KEYS_1), (VERSION_2, KEYS_2), (OPENSTACK, KEYS_OPENSTACK)],
    ids=["version 1", "version 2", "OpenStack"],
)
def test_each_key_changes_a_file_or_gets_a_warning(node, manager, has_netplan, text, keys):
    if has_netplan and keys is not KEYS_2:  # Only version 2 has keys for netplan.
        keys = {"": keys[""]}
    add_manager(node, manager)
    add_manager(node, "systemd-resolved.service")
    if has_netplan:
        add_netplan(node)
    assert dropped_keys(node, manager, text, keys) == ""


@pytest.mark.parametrize(
    ("manager", "text", "keys"),
    [
        (NETWORK_MANAGER, WIFI, KEYS_WIFI),
        (NETWORKD, WIFI, KEYS_WIFI),
        (NETWORK_MANAGER, FOR_NETPLAN, KEYS_FOR_NETPLAN),
    ],
    ids=["Wi-Fi in keyfiles", "Wi-Fi for netplan", "modems and tunnels"],
)
def test_so_does_each_key_of_the_other_kinds(node, manager, text, keys):
    add_manager(node, manager)
    add_manager(node, "systemd-resolved.service")
    if manager == NETWORKD or text is FOR_NETPLAN:
        add_netplan(node)
    assert dropped_keys(node, manager, text, keys) == ""


def dropped_keys(node, manager, text, keys):
    """Set each key in turn, and name those that make no difference."""

    def outcome(document):
        network, warnings = from_platform(document, is_openstack=text is OPENSTACK)
        warnings += apply_network(network)
        files = (path for path in (node / "/etc").rglob("*early-boot-config-*") if path.is_file())
        return {path.name: path.read_text() for path in files}, warnings

    plain = outcome(base := yaml.load(text, yaml.BaseLoader))
    assert plain[0] and not plain[1]
    dropped = []
    for where, pairs in keys.items():
        for key, value in yaml.load(f"{{{pairs}}}", yaml.BaseLoader).items():
            table = document = copy.deepcopy(base)
            for part in filter(None, where.split("/")):
                table = table[int(part) if part.isdigit() else part]
            table[key] = value
            if key not in HOLD_ALREADY[manager] and (where, key) not in WITHOUT_DHCP:
                dropped += [f"{where}/{key}"] * (outcome(document) == plain)
    return " ".join(dropped)
