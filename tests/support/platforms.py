"""A stand-in for each platform's metadata service, written from its documents and its clients."""

import base64
import json
from collections.abc import Callable
from typing import NamedTuple

URL = "EARLY_BOOT_CONFIG_METADATA_URL"
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDVhc2Rm one@example"
OTHER_KEY = "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAAAgQC7 two"
VENDOR_DATA = 'settings.motd = "vendor"\nsettings.from-vendor = true\n'
PRIVATE, PUBLIC, IPV6 = "10.0.0.7", "192.0.2.7", "2001:db8::7"
ADDRESSES = {"private-ipv4": PRIVATE, "public-ipv4": PUBLIC, "ipv6": IPV6}
_TOKEN = "TOKEN-CANARY"


class Platform(NamedTuple):
    variant: str
    dmi: dict
    pages: Callable  # From the user data, or None, to each path's body or (status, body).
    facts: dict  # The settings.platform that these pages mean, but for `name`.
    headers: tuple = ()  # Names and values that each request must have.
    token: tuple = ()  # The PUT's path, the header that it needs, and the header for the token.
    has_vendor_data: bool = False
    module: str = ""  # In ebc_providers.sources, if it is not named after the variant.

    def service(self, user_data, first=(), replace=None):
        """A handler. `first` are replies to give first, and `replace` are pages to change."""
        pages, replies = self.pages(user_data) | (replace or {}), list(first)

        def handle(request):
            if replies:
                return replies.pop(0)
            if any(request.headers.get(name) != value for name, value in self.headers):
                return 400, ""
            if self.token and request.command == "PUT":
                valid = request.path == self.token[0] and request.headers.get(self.token[1])
                return (200, _TOKEN) if valid else (400, "")
            if self.token and request.headers.get(self.token[2]) != _TOKEN:
                return 401, ""
            page = pages.get(request.path)
            page = page(request) if callable(page) else page
            if isinstance(page, dict | list):
                return 200, json.dumps(page)
            return page if isinstance(page, tuple) else (404, "") if page is None else (200, page)

        return handle


def _under(folder, items):
    return {f"{folder}/{name}": value for name, value in items.items()}


def _base64(data):
    return data and base64.b64encode(data).decode()


def _ec2(data):
    identity = {"instanceId": "i-0abc", "region": "eu-west-1", "availabilityZone": "eu-west-1b"}
    items = {
        "instance-type": "t3.micro",
        "local-hostname": "ip-10-0-0-7.example.com example.net",
        "public-ipv4": PUBLIC,
        "ipv6": IPV6,
        "public-keys": "0=one\n1=two=2",
        "public-keys/0/openssh-key": f"{KEY}\n",
        "public-keys/1/openssh-key": OTHER_KEY,
        "tags/instance": "Name\naws:autoscaling:groupName",
        "tags/instance/Name": "web 1",
        "tags/instance/aws:autoscaling:groupName": "web",
    }
    return _under("/2021-07-15/meta-data", items) | {
        "/2021-07-15/user-data": data,
        "/2021-07-15/dynamic/instance-identity/document": identity | {"privateIp": PRIVATE},
    }


def _ec2_compatible(data):
    items = {"instance-id": "i-42", "local-hostname": "web", "local-ipv4": PRIVATE}
    items |= {"public-keys/": "0=one", "public-keys/0/openssh-key": KEY}
    return _under("/2009-04-04/meta-data", items) | {"/2009-04-04/user-data": data}


def _gce(data):
    items = {
        "instance/id": "9007199254740993123",
        "instance/hostname": "web.c.acme.internal",
        "instance/zone": "projects/12/zones/europe-west4-a",
        "instance/machine-type": "projects/12/machineTypes/e2-small",
        "instance/network-interfaces/0/ip": PRIVATE,
        "instance/network-interfaces/0/access-configs/0/external-ip": PUBLIC,
        "instance/network-interfaces/0/ipv6s": f"{IPV6}\n",
        "instance/tags": ["http-server"],
        "instance/attributes/user-data": data,
        "instance/attributes/ssh-keys": f"ann:{KEY}",
        "project/attributes/ssh-keys": f"bob:{OTHER_KEY}\n",
    }
    return _under("/computeMetadata/v1", items)


AZURE_INSTANCE = "/metadata/instance?api-version=2021-08-01&extended=true"


def _azure(data):
    compute = {
        "vmId": "02aab8a4-74ef",
        "location": "westeurope",
        "zone": "",
        "vmSize": "Standard_B1s",
        "tagsList": [{"name": "team", "value": "a;b:c"}],
        "osProfile": {"computerName": "web", "adminUsername": "azureuser"},
        "publicKeys": [{"keyData": f"{KEY}\r\n", "path": "/home/azureuser/.ssh/authorized_keys"}],
        "userData": _base64(data) or "",
    }
    link = {
        "ipv4": {"ipAddress": [{"privateIpAddress": PRIVATE, "publicIpAddress": PUBLIC}]},
        "ipv6": {"ipAddress": [{"privateIpAddress": IPV6}]},
    }
    return {AZURE_INSTANCE: {"compute": compute, "network": {"interface": [link]}}}


def _hetzner(data):
    document = (
        "availability-zone: fsn1-dc14\nhostname: web\ninstance-id: 42\nlocal-ipv4: ''\n"
        f"public-ipv4: {PUBLIC}\npublic-keys:\n- '{KEY}\n\n  '\nregion: eu-central\n"
        f"vendor_data: {json.dumps(VENDOR_DATA)}\n"
    )
    return {"/hetzner/v1/metadata": document, "/hetzner/v1/userdata": data or (204, "")}


def _digitalocean(data):
    links = {
        "public": [{"ipv4": {"ip_address": PUBLIC}, "ipv6": {"ip_address": IPV6}}],
        "private": [{"ipv4": {"ip_address": PRIVATE}}],
    }
    document = {"droplet_id": 42, "hostname": "web", "region": "ams3", "public_keys": [KEY]}
    document |= {"interfaces": links, "tags": ["prod"], "vendor_data": VENDOR_DATA}
    return {"/metadata/v1.json": document, "/metadata/v1/user-data": data or ""}


def _oracle(data):
    document = {"id": "ocid1.instance", "hostname": "web", "shape": "VM.Standard.A1.Flex"}
    document |= {"region": "phx", "canonicalRegionName": "us-phoenix-1"}
    document |= {"availabilityDomain": "EMIr:PHX-AD-1", "freeformTags": {"team": "a"}}
    document |= {"metadata": {"ssh_authorized_keys": f"{KEY}\n{OTHER_KEY}"}}
    items = {"instance/": document, "vnics/": [{"privateIp": PRIVATE}]}
    return _under("/opc/v2", items | {"instance/metadata/user_data": _base64(data)})


def _vultr(data):
    links = [
        {"network-type": "private", "ipv4": {"address": PRIVATE}, "ipv6": {}},
        {"network-type": "public", "ipv4": {"address": PUBLIC}, "ipv6": {"address": IPV6}},
    ]
    document = {"instanceid": "42", "instance-v2-id": "29bea708", "hostname": "web"}
    document |= {"region": {"regioncode": "EWR"}, "public-keys": [KEY], "interfaces": links}
    document |= {"user-data": [], "vendor-data": [VENDOR_DATA]}
    return {"/v1.json": document, "/user-data/user-data": data}


def _akamai(data):
    documents = {
        "instance": {"id": 42, "label": "web", "region": "us-ord", "type": "g6-1", "tags": []},
        "ssh-keys": {"users": {"root": [KEY], "ann": [OTHER_KEY]}},
        "network": {
            "ipv4": {"public": [f"{PUBLIC}/32"], "private": [f"{PRIVATE}/17"]},
            "ipv6": {"slaac": f"{IPV6}/128"},
        },
    }

    def by_accept(document):
        return lambda asked: document if asked.headers["Accept"] == "application/json" else "id: 42"

    pages = {name: by_accept(document) for name, document in documents.items()}
    return _under("/v1", pages | {"user-data": _base64(data) or ""})


def _scaleway(data):
    def for_root(page):
        return lambda asked: page if asked.client_address[1] < 1024 else (403, "")

    document = {"id": "0000-42", "hostname": "web", "commercial_type": "DEV1-S"}
    document |= {"location": {"zone_id": "fr-par-1"}, "ssh_public_keys": [{"key": KEY}]}
    document |= {"tags": ["prod", f"AUTHORIZED_KEY={OTHER_KEY.replace(' ', '_')}"]}
    document |= {"private_ip": None, "public_ips_v4": [{"address": PUBLIC}], "ipv6": None}
    return {
        "/conf?format=json": document,
        "/user_data/cloud-init": for_root(data),
        "/vendor_data/cloud-init": for_root(VENDOR_DATA),
    }


def _cloudstack(version):
    items = {"instance-id": "0042", "local-hostname": "web", "availability-zone": "ch-gva-2"}
    items |= {"service-offering": "Small 2 GB", "public-ipv4": PUBLIC, "public-keys": f"{KEY}\n"}
    return lambda data: _under(f"/{version}/meta-data", items) | {f"/{version}/user-data": data}


def _upcloud(data):
    links = [
        {"type": kind, "ip_addresses": [{"address": address, "family": family}]}
        for kind, family, address in [
            ("public", "IPv4", PUBLIC),
            ("utility", "IPv4", PRIVATE),
            ("public", "IPv6", IPV6),
        ]
    ]
    document = {"instance_id": "0042", "hostname": "web", "region": "fi-hel2"}
    document |= {"public_keys": [KEY], "network": {"interfaces": links}, "vendor_data": VENDOR_DATA}
    return {"/metadata/v1.json": document, "/metadata/v1/user_data": data}


def _alibaba(data):
    items = {"instance-id": "i-bp1", "hostname": "iZbp1Z", "region-id": "cn-hangzhou"}
    items |= {"zone-id": "cn-hangzhou-i", "instance/instance-type": "ecs.g6.large"}
    items |= {"private-ipv4": PRIVATE, "eipv4": PUBLIC}
    items |= {"public-keys/": "skp-1/", "public-keys/skp-1/openssh-key": KEY}
    documents = {"user-data": data, "vendor-data": VENDOR_DATA}
    return _under("/latest/meta-data", items) | _under("/latest", documents)


def _openstack(data):
    document = {"uuid": "d8e02d56", "hostname": "web.novalocal", "availability_zone": "nova"}
    files = {"meta_data.json": document | {"public_keys": {"mine": KEY}}, "user_data": data}
    files |= {"vendor_data.json": {"cloud-init": VENDOR_DATA}}
    items = {"instance-type": "m1.small", "local-ipv4": PRIVATE, "public-ipv4": ""}
    return _under("/openstack/latest", files) | _under("/latest/meta-data", items)


def _lxd(data):
    config = {"cloud-init.user-data": data, "cloud-init.vendor-data": VENDOR_DATA}
    meta_data = "#cloud-config\ninstance-id: 0042\nlocal-hostname: web\n"
    return _under("/1.0/config", config) | {"/1.0/meta-data": meta_data}


def _facts(instance_id, hostname, region, zone=None, instance_type=None, **others):
    found = {"instance-id": instance_id, "hostname": hostname, "region": region, "zone": zone}
    found |= {"instance-type": instance_type, "ssh-keys": [KEY]}
    found |= {name.replace("_", "-"): value for name, value in others.items()}
    return {name: value for name, value in found.items() if value}


_CLOUDSTACK = _facts("0042", "web", "ch-gva-2", "ch-gva-2", "Small 2 GB", public_ipv4=PUBLIC)
_BOTH = [KEY, OTHER_KEY]
_ROWS = [
    Platform(
        "aws",
        {"sys_vendor": "Amazon EC2"},
        _ec2,
        _facts("i-0abc", "ip-10-0-0-7.example.com", "eu-west-1", "eu-west-1b", "t3.micro")
        | {"ssh-keys": _BOTH, "tags": {"Name": "web 1", "aws:autoscaling:groupName": "web"}}
        | ADDRESSES,
        token=(
            "/latest/api/token",
            "X-aws-ec2-metadata-token-ttl-seconds",
            "X-aws-ec2-metadata-token",
        ),
        module="ec2",
    ),
    Platform(
        "ec2-compatible",
        {"product_serial": "srv-1.gb1.brightbox.com"},
        _ec2_compatible,
        _facts("i-42", "web", None, private_ipv4=PRIVATE),
        module="ec2_compatible",
    ),
    Platform(
        "gcp",
        {"product_name": "Google Compute Engine"},
        _gce,
        _facts("9007199254740993123", "web.c.acme.internal", "europe-west4", ssh_keys=None)
        | {"zone": "europe-west4-a", "instance-type": "e2-small", "tags": {"http-server": ""}}
        | {"users": {"ann": [KEY], "bob": [OTHER_KEY]}, **ADDRESSES},
        headers=[("Metadata-Flavor", "Google")],
        module="gce",
    ),
    Platform(
        "azure",
        {"chassis_asset_tag": "7783-7084-3265-9085-8269-3286-77"},
        _azure,
        _facts("02aab8a4-74ef", "web", "westeurope", None, "Standard_B1s", ssh_keys=None)
        | {"users": {"azureuser": [KEY]}, "admin": "azureuser", "tags": {"team": "a;b:c"}}
        | ADDRESSES,
        headers=[("Metadata", "true")],
    ),
    Platform(
        "hetzner",
        {"sys_vendor": "Hetzner"},
        _hetzner,
        _facts("42", "web", "eu-central", "fsn1-dc14", public_ipv4=PUBLIC),
        has_vendor_data=True,
    ),
    Platform(
        "digitalocean",
        {"sys_vendor": "DigitalOcean"},
        _digitalocean,
        _facts("42", "web", "ams3", tags={"prod": ""}) | ADDRESSES,
        has_vendor_data=True,
    ),
    Platform(
        "oracle",
        {"chassis_asset_tag": "OracleCloud.com"},
        _oracle,
        _facts("ocid1.instance", "web", "us-phoenix-1", "EMIr:PHX-AD-1", "VM.Standard.A1.Flex")
        | {"ssh-keys": _BOTH, "private-ipv4": PRIVATE, "tags": {"team": "a"}},
        headers=[("Authorization", "Bearer Oracle")],
    ),
    Platform(
        "vultr",
        {"sys_vendor": "Vultr"},
        _vultr,
        _facts("29bea708", "web", "EWR") | ADDRESSES,
        has_vendor_data=True,
    ),
    Platform(
        "akamai",
        {"sys_vendor": "Linode"},
        _akamai,
        _facts("42", "web", "us-ord", None, "g6-1", users={"ann": [OTHER_KEY]}) | ADDRESSES,
        token=("/v1/token", "Metadata-Token-Expiry-Seconds", "Metadata-Token"),
    ),
    Platform(
        "scaleway",
        {"sys_vendor": "Scaleway"},
        _scaleway,
        _facts("0000-42", "web", "fr-par", "fr-par-1", "DEV1-S", public_ipv4=PUBLIC)
        | {"ssh-keys": _BOTH, "tags": {"prod": ""}},
        has_vendor_data=True,
    ),
    Platform(
        "exoscale", {"product_name": "Exoscale Compute Platform"}, _cloudstack("1.0"), _CLOUDSTACK
    ),
    Platform(
        "upcloud",
        {"sys_vendor": "UpCloud"},
        _upcloud,
        _facts("0042", "web", "fi-hel2") | ADDRESSES,
        has_vendor_data=True,
    ),
    Platform(
        "alibaba",
        {"product_name": "Alibaba Cloud ECS"},
        _alibaba,
        _facts("i-bp1", "iZbp1Z", "cn-hangzhou", "cn-hangzhou-i", "ecs.g6.large")
        | {"private-ipv4": PRIVATE, "public-ipv4": PUBLIC},
        token=(
            "/latest/api/token",
            "X-aliyun-ecs-metadata-token-ttl-seconds",
            "X-aliyun-ecs-metadata-token",
        ),
        has_vendor_data=True,
    ),
    Platform(
        "cloudstack",
        {"product_name": "CloudStack KVM Hypervisor"},
        _cloudstack("latest"),
        _CLOUDSTACK,
    ),
    Platform(
        "openstack",
        {"product_name": "OpenStack Nova"},
        _openstack,
        _facts("d8e02d56", "web.novalocal", None, "nova", "m1.small", private_ipv4=PRIVATE),
        has_vendor_data=True,
    ),
    Platform(
        "lxd",
        {"board_name": "LXD"},
        _lxd,
        _facts("0042", "web", None, ssh_keys=None),
        has_vendor_data=True,
    ),
]
PLATFORMS = {row.variant: row for row in _ROWS}
