"""A network with a bond and a VLAN, as version 1 and as OpenStack describe it."""

from support.network import MAC, OTHER_MAC

THIRD_MAC = "52:54:00:00:00:03"
VERSION_1 = f"""
version: 1
config:
- type: physical
  name: eth0
  mac_address: "{MAC}"
  mtu: 1450
  subnets:
  - type: static
    address: 192.0.2.7
    netmask: 255.255.255.0
    gateway: 192.0.2.1
    routes: [{{network: 203.0.113.0, netmask: 255.255.255.128, gateway: 192.0.2.2, metric: 5}}]
  - {{type: static6, address: "2001:db8::7/64", gateway: "2001:db8::1"}}
- {{type: physical, name: eth1, mac_address: "{OTHER_MAC}"}}
- {{type: physical, name: eth2, mac_address: "{THIRD_MAC}"}}
- type: bond
  name: bond0
  bond_interfaces: [eth1, eth2]
  params: {{bond-mode: 802.3ad, bond-miimon: 100, bond-xmit-hash-policy: layer3+4}}
- {{type: vlan, name: bond0.7, vlan_link: bond0, vlan_id: 7}}
- type: bridge
  name: br0
  bridge_interfaces: [bond0.7]
  params: {{bridge_stp: "on", bridge_fd: 4, bridge_pathcost: [bond0.7 50]}}
  subnets: [{{type: dhcp}}]
- {{type: nameserver, address: [192.0.2.53], search: [example.test]}}
"""
OPENSTACK = {
    "links": [
        {"id": "tap1a81968a-79", "type": "ovs", "ethernet_mac_address": MAC, "mtu": 1450},
        {"id": "b", "type": "phy", "ethernet_mac_address": OTHER_MAC, "mtu": None},
        {"id": "c", "type": "phy", "ethernet_mac_address": THIRD_MAC},
        {
            "id": "the-bond",
            "type": "bond",
            "ethernet_mac_address": OTHER_MAC,
            "bond_links": ["b", "c"],
            "bond_mode": "802.3ad",
            "bond_miimon": 100,
        },
        {
            "id": "the-vlan",
            "type": "vlan",
            "vlan_link": "the-bond",
            "vlan_id": 7,
            "vlan_mac_address": "02:00:00:00:00:07",
        },
    ],
    "networks": [
        {
            "link": "tap1a81968a-79",
            "type": "ipv4",
            "ip_address": "192.0.2.7",
            "netmask": "255.255.255.0",
            "routes": [{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "192.0.2.1"}],
        },
        {
            "link": "tap1a81968a-79",
            "type": "ipv6",
            "ip_address": "2001:db8::7",
            "netmask": "ffff:ffff:ffff:ffff::",
            "routes": [{"network": "::", "netmask": "::", "gateway": "2001:db8::1"}],
        },
        {"link": "the-vlan", "type": "ipv4_dhcp", "network_id": "da5bb487"},
    ],
    "services": [{"type": "dns", "address": "192.0.2.53"}],
}
