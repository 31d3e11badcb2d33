"""What each of the smaller clouds gives a machine, for both cloud-init and us to read."""

import json

from support.credentials import KEY
from support.platforms import PLATFORMS
from system.platform_inputs import FIRST, SECOND, USER_DATA, Case, with_listings


def _case(variant, source, pages, has_network=True, **dmi):
    platform = PLATFORMS[variant]
    service = platform._replace(pages=lambda _: pages).service(None)
    return Case(variant, source, platform.dmi | dmi, service, has_network=has_network)


def _with_a_password(variant, source, version):
    items = {"instance-id": "0042", "local-hostname": "web", "public-keys": KEY}
    items |= {"availability-zone": "ch-gva-2"}
    pages = with_listings({f"/{version}/meta-data/{name}": x for name, x in items.items()})
    pages |= {f"/{version}/user-data": USER_DATA, "/": "first", f"/{version}/": "first"}
    return _case(variant, source, pages, has_network=False)


def _static(address, key="ip_address"):
    return {key: address, "netmask": "255.255.255.0", "gateway": address.rpartition(".")[0] + ".1"}


_SIX = {"ip_address": "2001:db8::7", "cidr": 64, "gateway": "2001:db8::1"}
_PUBLIC = {"mac": FIRST, "type": "public", "ipv4": _static("192.0.2.7"), "ipv6": _SIX}
_PUBLIC |= {"anchor_ipv4": _static("10.1.0.7"), "anchor_ipv6": _SIX | {"ip_address": "fd00::7"}}
_PRIVATE = {"mac": SECOND, "type": "private", "ipv4": _static("10.2.0.7")}
_DROPLET = {"droplet_id": 42, "hostname": "web", "public_keys": [KEY], "user_data": USER_DATA}
_DROPLET |= {"interfaces": {"public": [_PUBLIC], "private": [_PRIVATE]}}
_DROPLET |= {"dns": {"nameservers": ["192.0.2.53"]}}

_SUBNETS = [{"type": "dhcp"}, {"type": "static", "address": "2001:db8::1/64", "gateway": "fe80::1"}]
_ETH0 = {"type": "physical", "name": "eth0", "mac_address": FIRST, "subnets": _SUBNETS}
_HETZNER = {"instance-id": "42", "hostname": "web", "public-keys": [KEY]}
_HETZNER |= {"network-config": {"version": 1, "config": [_ETH0]}}

_ROUTE = {"network": "10.9.0.0", "netmask": "255.255.0.0", "gateway": "192.0.2.1"}
_FURTHER = _static("192.0.2.8", "address") | {"routes": [_ROUTE]}
_VULTR = {"instance-v2-id": "42", "hostname": "web", "region": {"regioncode": "EWR"}}
_VULTR |= {"public-keys": [KEY], "user-data": USER_DATA, "vendor-data": []}
_VULTR["interfaces"] = [
    {"mac": FIRST, "ipv4": {"additional": [_FURTHER]}, "ipv6": {"additional": []}}
]

_UPCLOUD = {"instance_id": "42", "hostname": "web", "public_keys": [KEY], "user_data": USER_DATA}
_FLOATING = {"address": "192.0.2.9", "family": "IPv4", "network": "192.0.2.9/32"}
_UPCLOUD["network"] = {
    "interfaces": [
        {"mac": FIRST, "ip_addresses": [{"dhcp": True, "family": "IPv4"}, _FLOATING]},
        {"mac": SECOND, "ip_addresses": [{"dhcp": True, "family": "IPv6"}]},
    ],
    "dns": ["192.0.2.53"],
}

_SCALEWAY = {"id": "42", "hostname": "web", "zone": "fr-par-1", "mac_address": FIRST}
_SCALEWAY |= {"ssh_public_keys": [{"key": KEY}], "private_ip": None}
_SCALEWAY["public_ips"] = [
    {"address": address, "family": family, "netmask": mask, "gateway": gateway}
    for address, family, mask, gateway in [
        ("192.0.2.7", "inet", "32", "62.210.0.1"),
        ("192.0.2.8", "inet", "32", "62.210.0.1"),
        ("2001:db8::7", "inet6", "64", "fe80::1"),
    ]
]

_CONTEXT = {"SET_HOSTNAME": "web", "SSH_PUBLIC_KEY": KEY, "USER_DATA": USER_DATA}
_CONTEXT |= {"VMID": "iid-dsopennebula"}  # cloud-init takes no id from the context.
for _link, _mac in enumerate([FIRST, SECOND]):
    _CONTEXT |= {f"ETH{_link}_MAC": _mac, f"ETH{_link}_IP": f"10.0.{_link}.7"}
_CONTEXT |= {"ETH0_GATEWAY": "10.0.0.1", "ETH0_DNS": "10.0.0.53", "ETH1_MTU": "1450"}
_CONTEXT_PATHS = "/var/lib/cloud/seed/opennebula", "/run/early-boot-config/media/context"
_MAAS = {"instance-id": "4y3h7n", "local-hostname": "web", "public-keys": KEY}
_MAAS = {f"/2012-03-01/meta-data/{name}": text for name, text in _MAAS.items()}
_MAAS |= {"/2012-03-01/user-data": USER_DATA}
_MAAS_SOURCE = {"datasource": {"MAAS": {"metadata_url": "http://127.0.0.1:9/"}}}

CASES = {
    "cloudstack": _with_a_password("cloudstack", "CloudStack", "latest"),
    "exoscale": _with_a_password("exoscale", "Exoscale", "1.0"),
    "digitalocean": _case(
        "digitalocean",
        "DigitalOcean",
        {"/metadata/v1.json": _DROPLET, "/metadata/v1/user-data": USER_DATA},
        product_serial="42",
    ),
    "hetzner": _case(
        "hetzner",
        "Hetzner",
        {"/hetzner/v1/metadata": _HETZNER, "/hetzner/v1/userdata": USER_DATA},
        product_serial="42",
    ),
    "vultr": _case("vultr", "Vultr", {"/v1.json": _VULTR, "/user-data/user-data": USER_DATA}),
    "upcloud": _case(
        "upcloud", "UpCloud", {"/metadata/v1.json": _UPCLOUD, "/metadata/v1/user_data": USER_DATA}
    ),
    "scaleway": _case(
        "scaleway",
        "Scaleway",
        {"/": "{}", "/conf?format=json": _SCALEWAY, "/user_data/cloud-init": USER_DATA},
    ),
    "opennebula": Case(
        "opennebula",
        "OpenNebula",
        {},
        files={
            tuple(f"{folder}/context.sh" for folder in _CONTEXT_PATHS): "".join(
                f"{name}='{value}'\n" for name, value in _CONTEXT.items()
            )
        },
    ),
    "maas": Case(
        "maas",
        "MAAS",
        {},
        lambda request: (200, _MAAS[request.path]) if request.path in _MAAS else (404, ""),
        files={"/etc/cloud/cloud.cfg.d/90_maas.cfg": json.dumps(_MAAS_SOURCE)},
        has_network=False,
    ),
}
