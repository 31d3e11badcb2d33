"""Networks in netplan's version 2, each of which netplan and we both render."""

_LAN = 'match: {macaddress: "52:54:00:00:00:01"}'
_TWO = 'one: {match: {macaddress: "52:54:00:00:00:01"}, set-name: one}, two: {}'
_STATIC = "addresses: [192.0.2.7/24]"


def _eth0(keys):
    return f"ethernets: {{eth0: {{{keys}}}}}"


def _bond(parameters):
    bond = f"interfaces: [one, two], dhcp4: true, parameters: {{{parameters}}}"
    return f"ethernets: {{{_TWO}}}\nbonds: {{bond0: {{{bond}}}}}"


def _bridge(keys):
    return f"ethernets: {{{_TWO}}}\nbridges: {{br0: {{interfaces: [one, two], {keys}}}}}"


CASES = {
    "dhcp4": _eth0("dhcp4: true"),
    "dhcp6": _eth0("dhcp6: yes"),
    "both-dhcp": _eth0("dhcp4: on, dhcp6: 'true'"),
    "nothing": _eth0(""),
    "by-mac": f"ethernets: {{lan: {{{_LAN}, dhcp4: true}}}}",
    "unquoted-mac": "ethernets:\n  lan:\n    match:\n      macaddress: 52:54:00:12:34:56",
    "by-name": "ethernets: {lan: {match: {name: ens3}, dhcp4: true}}",
    "by-pattern": 'ethernets: {all: {match: {name: "en*"}, dhcp4: true}}',
    "by-driver": "ethernets: {lan: {match: {driver: ixgbe}, set-name: fast0, dhcp4: true}}",
    "renamed": f"ethernets: {{lan: {{{_LAN}, set-name: lan0, mtu: 9000, dhcp4: true}}}}",
    "wake-on-lan": f"ethernets: {{lan: {{{_LAN}, set-name: lan0, wakeonlan: true}}}}",
    "new-mac": _eth0('macaddress: "02:00:00:00:00:09", dhcp4: true'),
    "static4": _eth0(f"{_STATIC}, gateway4: 192.0.2.1"),
    "static6": _eth0('addresses: ["2001:db8::7/64"], gateway6: "2001:db8::1"'),
    "dual-stack": _eth0(
        'addresses: [192.0.2.7/24, 198.51.100.7/25, "2001:db8::7/64"], gateway6: "fe80::1"'
    ),
    "dhcp-and-static": _eth0(f"dhcp4: true, {_STATIC}"),
    "default-routes": _eth0(
        'addresses: [192.0.2.7/24, "2001:db8::7/64"], '
        'routes: [{to: default, via: 192.0.2.1}, {to: default, via: "2001:db8::1", metric: 5}]'
    ),
    "on-link": _eth0(
        "addresses: [192.0.2.7/32], routes: [{to: 0.0.0.0/0, via: 198.51.100.1, on-link: true}]"
    ),
    "route-options": _eth0(
        f"{_STATIC}, routes: [{{to: 203.0.113.0/24, via: 192.0.2.1, metric: 50, table: 7, "
        "mtu: 1300, from: 192.0.2.7}]"
    ),
    "link-route": _eth0(f"{_STATIC}, routes: [{{to: 203.0.113.0/24, scope: link}}]"),
    "dns": _eth0(
        'addresses: [192.0.2.7/24, "2001:db8::7/64"], nameservers: '
        '{addresses: [192.0.2.53, 192.0.2.54, "2001:db8::53"], search: [a.test, b.test]}'
    ),
    "mtu": _eth0('dhcp4: true, mtu: "1450"'),
    "optional": _eth0("dhcp4: true, optional: true"),
    "router": _eth0("dhcp6: true, accept-ra: true, ipv6-privacy: true"),
    "no-router": _eth0('addresses: ["2001:db8::7/64"], accept-ra: false'),
    "dhcp-options": _eth0(
        "dhcp4: true, dhcp-identifier: mac, dhcp4-overrides: {route-metric: 200, use-routes: false}"
    ),
    "two-links": f"ethernets: {{eth0: {{dhcp4: true}}, eth1: {{{_STATIC}}}}}",
    "active-backup": _bond("mode: active-backup, primary: two, mii-monitor-interval: 100"),
    "lacp": _bond(
        "mode: 802.3ad, lacp-rate: fast, transmit-hash-policy: layer3+4, min-links: 1, "
        "ad-select: bandwidth, up-delay: 200, down-delay: 300"
    ),
    "arp-monitor": _bond(
        "mode: active-backup, arp-interval: 500, arp-ip-targets: [192.0.2.1, 192.0.2.2], "
        "arp-validate: all, arp-all-targets: any, fail-over-mac-policy: active, gratuitous-arp: 3"
    ),
    "vlan": f"{_eth0('')}\nvlans: {{v7: {{id: 7, link: eth0, {_STATIC}, mtu: 1400}}}}",
    "vlans-on-a-bond": _bond("mode: balance-xor")
    + "\nvlans: {v7: {id: 7, link: bond0, dhcp4: true}, v8: {id: 8, link: bond0}}",
    "bridge": _bridge("dhcp4: true"),
    "bridge-options": _bridge(
        f"{_STATIC}, parameters: {{stp: true, priority: 4096, forward-delay: 4, hello-time: 1, "
        "max-age: 12, ageing-time: 60, path-cost: {one: 50}, port-priority: {two: 9}}"
    ),
    "bridge-on-a-vlan": f"{_eth0('')}\nvlans: {{v7: {{id: 7, link: eth0}}}}\n"
    "bridges: {br7: {interfaces: [v7], dhcp4: true, parameters: {stp: false}}}",
}
# netplan 0.106 refuses these for NetworkManager, or renders nothing of what they are about.
ONLY_NETWORKD = {
    "rules": _eth0(f"{_STATIC}, routing-policy: [{{from: 192.0.2.0/24, table: 7, priority: 9}}]"),
    "blackhole": _eth0(f"{_STATIC}, routes: [{{to: 203.0.113.0/24, type: blackhole}}]"),
    "link-local": _eth0("link-local: [ipv4, ipv6], ipv6-mtu: 1300, ignore-carrier: true"),
    "more-dhcp-options": _eth0(
        "dhcp4: true, dhcp4-overrides: {use-dns: false, use-ntp: false, use-mtu: false, "
        "use-hostname: false, send-hostname: false, hostname: web, use-domains: route}"
    ),
}
# netplan 0.106 lacks these, or renders them in a way that a manager refuses.
ONLY_OURS = {
    "off": _eth0("dhcp4: true, activation-mode: off"),
    "label": _eth0("addresses: [192.0.2.7/24: {label: 'eth0:1', lifetime: 0}]"),
    "tcp": _eth0(
        f"{_STATIC}, routes: [{{to: default, via: 192.0.2.1, advertised-mss: 1400, "
        "congestion-window: 10, advertised-receive-window: 20}]"
    ),
    "hosts": _eth0(f"{_STATIC}, routes: [to: 203.0.113.9, to: 198.51.100.9/24]"),
    "types": _eth0(f"{_STATIC}, routes: [{{to: 10.0.0.0/8, type: throw, metric: 5}}]"),
    "token": _eth0("ipv6-address-token: '::7', nameservers: {addresses: ['2001:db8::53']}"),
    "private": _eth0("accept-ra: true, ipv6-address-generation: stable-privacy"),
    "no-routers": _eth0("dhcp6: true, accept-ra: false"),
    "dhcp6-options": _eth0(
        "dhcp4: true, dhcp6: true, dhcp6-overrides: {use-routes: false, route-metric: 7, "
        "use-dns: false, use-mtu: false}"
    ),
    "loopback": "ethernets: {lo: {addresses: [192.0.2.7/32]}}",
    "infiniband": "ethernets: {ib0: {dhcp4: true, infiniband-mode: connected, mtu: 4000}}",
    "drivers": "ethernets: {lan: {match: {driver: [ixgbe, 'mlx*']}, dhcp4: true}}",
    "odd-bond": _bond("mode: 802.3ad, primary: one, arp-interval: 5, learn-packet-interval: 1"),
    "odder-bond": _bond("lacp-rate: fast, mii-monitor-interval: 0, up-delay: 5"),
    "odd-bridge": _bridge("parameters: {forward-delay: 0, hello-time: 20, max-age: 1}"),
    "quick-bridge": _bridge("parameters: {stp: false, forward-delay: 0}"),
}


def _wifi(point):
    return f"wifis: {{wlan0: {{dhcp4: true, access-points: {{'a; \u00e9': {{{point}}}, b: }}}}}}"


WIFI = {
    "psk": _wifi("password: ' a;b\\c#d e ', hidden: true, channel: 36, bssid: '02:00:00:00:00:01'"),
    "sae": _wifi("auth: {key-management: sae, password: short}"),
    "peap": _wifi("auth: {key-management: eap, method: peap, identity: me, password: secret}"),
    "tls": _wifi(
        "auth: {key-management: eap, method: tls, identity: me, ca-certificate: /a.pem, "
        "client-certificate: /b.pem, client-key: /c.pem, client-key-password: secret}"
    ),
    "hotspot": _wifi("mode: ap, band: 2.4GHz, password: a-long-one"),
}
