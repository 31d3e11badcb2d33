"""What each of the six big platforms gives a machine, for both cloud-init and us to read."""

import base64
import json
from collections.abc import Mapping
from typing import NamedTuple

from support import azure
from support.credentials import KEY
from support.platforms import AZURE_INSTANCE, PLATFORMS
from support.vmware import ovf

OWN_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGGi8mOWO7VBS3nqRPW1lMcq3IO2pgkfuaZnzUjC8q2n own"
USER_DATA = f"#cloud-config\nssh_authorized_keys: [{OWN_KEY}]\n"
UUID = "ec2a1f0e-74ef-476e-8182-f6d2ba4166a6"
LINKS = {"ens5": "0a:00:00:00:00:02", "ens6": "0a:00:00:00:00:01"}  # The primary sorts last.
FIRST, SECOND = LINKS.values()


class Case(NamedTuple):
    variant: str
    source: str  # cloud-init's name for it.
    dmi: dict
    service: object = None  # A handler.
    files: Mapping = {}  # By path, or by a pair of cloud-init's path and ours.
    has_network: bool = True
    driver: str = "virtio_net"


def with_listings(pages):
    """Add the folders' own pages to a tree like EC2's."""
    folders = {}
    for path in pages:
        top, _, rest = path.partition("/meta-data/")
        names = rest.split("/") if rest else ()
        for depth, name in enumerate(names):
            folder = "/".join([top, "meta-data", *names[:depth]])
            is_key = folder.endswith("public-keys")
            line = f"{name}=key{name}" if is_key else name + "/" * (depth + 1 < len(names))
            folders.setdefault(folder, {})[line] = None
    return pages | {f"{x}{end}": "\n".join(folders[x]) for x in folders for end in ("", "/")}


def _ec2(variant, versions, links):
    items = {"instance-id": "i-0abc", "local-hostname": "ip-10-0-0-7.ec2.internal"}
    items |= {"public-keys/0/openssh-key": KEY, "placement/availability-zone": "eu-west-1b"}
    for number, (mac, own) in enumerate(links.items()):
        own = own | {"device-number": str(number), "subnet-ipv4-cidr-block": f"10.0.{number}.0/26"}
        items |= {f"network/interfaces/macs/{mac}/{name}": value for name, value in own.items()}
    items |= {"ipv6": "2001:db8::7"} if "ipv6s" in links.get(FIRST, ()) else {}
    pages = {}
    for version in versions:
        pages |= {f"/{version}/meta-data/{name}": value for name, value in items.items()}
        pages[f"/{version}/user-data"] = USER_DATA
        pages[f"/{version}/dynamic/instance-identity"] = "document"
        pages[f"/{version}/dynamic/instance-identity/"] = "document"
        identity = {"instanceId": "i-0abc", "region": "eu-west-1"}
        pages[f"/{version}/dynamic/instance-identity/document"] = identity
    return PLATFORMS[variant]._replace(pages=lambda _: with_listings(pages)).service(None)


def _gce():
    own = {"ssh-keys": f"cloudinit:{KEY}", "user-data": USER_DATA}
    items = {f"instance/attributes/{name}": value for name, value in own.items()}
    items |= {"instance/attributes/?recursive=True": own, "project/attributes/?recursive=True": {}}
    items |= {"project/attributes/ssh-keys": None}
    pages = {f"/computeMetadata/v1/{name}": value for name, value in items.items()}
    return PLATFORMS["gcp"].service(None, replace=pages)


def _azure(password):
    def link(mac, ipv4s, ipv6s):
        return {"macAddress": mac.replace(":", "").upper()} | {
            family: {
                "ipAddress": [{"privateIpAddress": each} for each in addresses],
                "subnet": [{"prefix": prefix}],
            }
            for family, addresses, prefix in (("ipv4", ipv4s, "26"), ("ipv6", ipv6s, "64"))
        }

    document = PLATFORMS["azure"].pages(None)[AZURE_INSTANCE]
    document["compute"]["osProfile"]["disablePasswordAuthentication"] = str(not password).lower()
    document["compute"]["publicKeys"] = [] if password else [{"keyData": KEY}]
    document["network"]["interface"] = [
        link(FIRST, ["10.0.0.7", "10.0.0.8"], ["2001:db8::7", "2001:db8::8"]),
        link(SECOND, ["10.0.1.7"], []),
    ]
    service = PLATFORMS["azure"].service(None, replace={AZURE_INSTANCE: document})
    disc = azure.environment(USER_DATA.encode(), password)
    files = {("/var/lib/cloud/seed/azure/ovf-env.xml", f"{azure.DISC}/ovf-env.xml"): disc}
    return Case("azure", "Azure", PLATFORMS["azure"].dmi, service, files, driver="hv_netvsc")


def _openstack(injected):
    meta_data = {"uuid": "d8e02d56", "hostname": "web.novalocal", "files": injected}
    route = {"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "10.0.1.1"}
    static = {"type": "ipv4", "ip_address": "10.0.1.7", "netmask": "255.255.255.0"}
    network = {
        "links": [
            {"id": name, "type": "ovs", "ethernet_mac_address": mac, "mtu": 1450}
            for name, mac in LINKS.items()
        ],
        "networks": [
            {"id": "a", "link": "ens5", "type": "ipv4_dhcp"},
            {"id": "b", "link": "ens6", "routes": [route]} | static,
        ],
    }
    return {
        "latest/meta_data.json": json.dumps(meta_data | {"public_keys": {"mine": KEY}}),
        "latest/network_data.json": json.dumps(network),
        "latest/user_data": USER_DATA,
        "content/0000": "from Nova\n",
    }


def _openstack_service():
    pages = {f"/openstack/{name}": text for name, text in _openstack([]).items()}
    pages |= {"/openstack": "latest", "/openstack/latest/vendor_data.json": None}
    return PLATFORMS["openstack"].service(None, replace=pages)


def _folders(theirs, ours, files):
    return {(f"{theirs}/{name}", f"{ours}/{name}"): text for name, text in files.items()}


# As Proxmox writes them for `qm set --ciuser ann --cipassword first --ipconfig0 ip=...`.
_PROXMOX = {
    "meta-data": "instance-id: 5f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c\n",
    "user-data": f"""#cloud-config
hostname: web
manage_etc_hosts: true
fqdn: web.example.com
user: ann
password: first
ssh_authorized_keys:
  - {KEY}
chpasswd:
  expire: False
users:
  - default
""",
    "network-config": f"""version: 1
config:
    - type: physical
      name: eth0
      mac_address: '{FIRST}'
      subnets:
      - type: static
        address: '10.0.0.7'
        netmask: '255.255.255.0'
        gateway: '10.0.0.1'
    - type: nameserver
      address:
      - '10.0.0.53'
      search:
      - 'example.com'
""",
}
_STATIC = {
    "version": 2,
    "ethernets": {
        "a": {
            "match": {"macaddress": FIRST},
            "addresses": ["10.0.0.7/24"],
            "gateway4": "10.0.0.1",
            "nameservers": {"addresses": ["10.0.0.53"]},
        }
    },
}
_METADATA = {"instance-id": "vm-7", "local-hostname": "web.example.com", "network": _STATIC}
_GUESTINFO = {
    "metadata": json.dumps(_METADATA | {"public-keys-data": KEY}),
    "userdata": base64.b64encode(USER_DATA.encode()),
    "userdata.encoding": "base64",
    "vendordata": "#cloud-config\nwrite_files: [{path: /etc/injected, content: from the vendor}]",
}
_VAPP = {"instance-id": "vm-7", "hostname": "web", "public-keys": KEY, "password": "first"}
_VMWARE = {"product_name": "VMware7,1", "sys_vendor": "VMware, Inc."}
_AWS, _AWS_VERSIONS = PLATFORMS["aws"].dmi, ("2021-03-23", "2021-07-15")
_IPV6 = {"ipv6s": "2001:db8::7\n2001:db8::8", "subnet-ipv6-cidr-blocks": "2001:db8::/64"}
_TWO_LINKS = {
    FIRST: {"local-ipv4s": "10.0.0.7\n10.0.0.8", **_IPV6},
    SECOND: {"local-ipv4s": "10.0.1.7\n10.0.1.8", **_IPV6, "ipv6s": "2001:db8::9"},
}
_DRIVE = "/run/early-boot-config/media/config-2/openstack"
# cloud-init writes these from a drive only.
_INJECTED = [{"path": "/etc/injected", "content_path": "/content/0000"}]
_NOVA = PLATFORMS["openstack"].dmi
CASES = {
    "ec2": Case("aws", "Ec2", _AWS, _ec2("aws", _AWS_VERSIONS, _TWO_LINKS)),
    "outscale": Case(
        "ec2-compatible",
        "Ec2",
        {"product_name": "3DS Outscale VM", "sys_vendor": "3DS Outscale", "product_uuid": "7"},
        _ec2("ec2-compatible", ["2009-04-04"], {}),
        has_network=False,
    ),
    "azure-key": _azure(None),
    "azure-password": _azure("pass: wörd#1"),
    "gce": Case("gcp", "GCE", PLATFORMS["gcp"].dmi, _gce(), has_network=False),
    "openstack-service": Case("openstack", "OpenStack", _NOVA, _openstack_service()),
    "openstack-drive": Case(
        "openstack",
        "ConfigDrive",
        _NOVA,
        files=_folders("/var/lib/cloud/seed/config_drive/openstack", _DRIVE, _openstack(_INJECTED)),
    ),
    "proxmox": Case(
        "nocloud",
        "NoCloud",
        {"sys_vendor": "QEMU"},
        files={f"/var/lib/cloud/seed/nocloud/{name}": text for name, text in _PROXMOX.items()},
    ),
    "vmware-guestinfo": Case(
        "vmware",
        "VMware",
        _VMWARE,
        files={f"/guestinfo/guestinfo.{key}": value for key, value in _GUESTINFO.items()},
    ),
    "vmware-vapp": Case(
        "vmware",
        "OVF",
        _VMWARE,
        files={"/guestinfo/guestinfo.ovfEnv": ovf(_VAPP.items())},
        has_network=False,
    ),
}
