"""The platform's facts and the image's, under the names that cloud-init gives them in `v1`."""

import os
import re
import sys

from ebc_core.runtime import node
from ebc_core.settings.tree import Table, lookup

# cloud-init's names for the cloud and for its data source, where they are not the variant's.
_CLOUDS = {
    "aws": ("aws", "ec2"),
    "ec2-compatible": ("unknown", "ec2"),
    "gcp": ("gce", "gce"),
    "alibaba": ("aliyun", "aliyun"),
    "nocloud": ("unknown", "nocloud"),
}
_CAPITALS = """
    AliYun CloudStack ConfigDrive DigitalOcean GCE LXD NoCloud OpenNebula OpenStack OVF UpCloud
    VMware
"""
_PARTITIONS = {
    ("aws", "cn-"): "aws-china",
    ("aws", "us-gov-"): "aws-gov",
    ("azure", "china"): "azure-china",
}
_FAMILIES = {"linuxmint": "ubuntu", "sles": "suse", "opensuse": "suse", "sle": "suse"}
# The names that most platforms have in their own document, and the facts that say the same.
_COMMON_META_DATA = {
    "instance_id": "instance-id",
    "local_hostname": "hostname",
    "hostname": "hostname",
    "local_ipv4": "private-ipv4",
    "public_ipv4": "public-ipv4",
    "instance_type": "instance-type",
}


def data_source(v1: Table) -> str:
    """Return the name of the class with which cloud-init would read this platform."""
    kind = str(v1["platform"])
    return "DataSource" + next((x for x in _CAPITALS.split() if x.lower() == kind), kind.title())


def named(cloud: str, kind: str = "") -> Table:
    """Return what a provider adds to `ds` where cloud-init's name is not that of its variant."""
    return {"v1": {"cloud_name": cloud, "cloud_id": cloud, "platform": kind or cloud}}


def of_platform(platform: Table) -> Table:
    """Return the part of `v1` that the platform gives. What it has not given is left out."""
    name, region = str(platform.get("name", "")), platform.get("region")
    cloud, kind = _CLOUDS.get(name, (name, name))
    admins = lookup(platform, "users", str(platform.get("admin")))
    own = (id for (of, start), id in _PARTITIONS.items() if of == cloud and _has(region, start))
    known = {
        "instance_id": platform.get("instance-id"),
        "local_hostname": str(platform.get("hostname", "")).partition(".")[0],
        "cloud_name": name and cloud,
        "cloud_id": name and next(own, kind if cloud == "unknown" else cloud),
        "platform": name and kind,
        "subplatform": name and ("seed-dir" if name == "nocloud" else "metadata"),
    }
    return {key: fact for key, fact in known.items() if fact} | {
        "region": region,
        "availability_zone": platform.get("zone"),
        "public_ssh_keys": platform.get("ssh-keys") or admins or [],
    }


def _has(region: object, start: str) -> bool:
    return isinstance(region, str) and region.startswith(start)


def of_node() -> Table:
    """Return the part of `v1` that the image and its kernel give."""
    release = node.os_release()
    id, machine = release.get("ID", ""), os.uname().machine
    kernel = os.uname().release if node.is_live() else ""
    own_name = os.uname().nodename if node.is_live() else "localhost"
    return {
        "local_hostname": own_name.partition(".")[0],  # Unless the platform gives one.
        "distro": id,
        "variant": _FAMILIES.get(id.partition("-")[0], id),
        "distro_release": release.get("VERSION_CODENAME", ""),
        "distro_version": release.get("VERSION_ID", ""),
        "machine": machine,
        "kernel_release": kernel,
        "python_version": sys.version.split()[0],
        "system_platform": f"Linux-{kernel}-{machine}",
    }


def sys_info(v1: Table) -> Table:
    return {
        "dist": [v1["distro"], v1["distro_version"], v1["distro_release"]],
        "platform": v1["system_platform"],
        "python": v1["python_version"],
        "release": v1["kernel_release"],
        "system": "Linux",
        "uname": [*os.uname(), ""] if node.is_live() else ["Linux", "", "", "", v1["machine"], ""],
        "variant": v1["variant"],
    }


def common_meta_data(platform: Table) -> Table:
    """Return the facts under the names that templates expect in any platform's `ds.meta_data`."""
    return {name: platform[fact] for name, fact in _COMMON_META_DATA.items() if fact in platform}


def alias(key: object) -> str:
    """Return the spelling of a key that a template can write after a dot."""
    return re.sub(r"[-.]", "_", str(key))
