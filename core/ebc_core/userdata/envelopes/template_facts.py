"""The variables of a template, under the names that cloud-init gives them."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ebc_core.runtime import limits, node
from ebc_core.settings.tree import Table
from ebc_core.userdata.origin import Origin

NAMES = (
    *("instance_id", "local_hostname", "region", "availability_zone", "public_ssh_keys"),
    *("cloud_name", "cloud_id", "platform", "distro", "distro_release", "distro_version"),
    *("machine", "kernel_release", "variant"),
)
# cloud-init's name for the cloud and for the platform, where they are not the variant's.
_CLOUDS = {
    "aws": ("aws", "ec2"),
    "gcp": ("gce", "gce"),
    "alibaba": ("aliyun", "ec2"),
    "nocloud": ("unknown", "nocloud"),
}
# The names that most platforms have in their own document, and the facts that say the same.
_COMMON_META_DATA = {
    "instance_id": "instance-id",
    "local_hostname": "hostname",
    "hostname": "hostname",
    "local_ipv4": "private-ipv4",
    "public_ipv4": "public-ipv4",
    "instance_type": "instance-type",
}


def variables(origin: Origin, stand_ins: set[str]) -> dict[str, Any]:
    """Off the node, an unknown fact gets a stand-in, whose name joins `stand_ins` if it is used."""
    platform, document = origin.facts()
    v1 = _of_platform(platform) | (_of_node() if origin.on_node else {})
    meta_data = _MetaData(document, stand_ins if origin.uses_examples else None)
    for name, fact in _COMMON_META_DATA.items():
        if fact in platform:
            meta_data.fallbacks[name] = platform[fact]
    if origin.uses_examples:
        v1 = {name: v1.get(name) or _StandIn(f"v1.{name}", stand_ins) for name in NAMES}
    v1 |= {name.replace("_", "-"): fact for name, fact in v1.items()}
    return v1 | {"v1": v1, "ds": {"meta_data": meta_data, "meta-data": meta_data}}


def _of_platform(platform: Table) -> Table:
    name = str(platform.get("name", ""))
    cloud, kind = _CLOUDS.get(name, (name, name))
    known = {
        "instance_id": platform.get("instance-id"),
        "local_hostname": str(platform.get("hostname", "")).partition(".")[0],
        "cloud_name": cloud,
        "cloud_id": kind if cloud == "unknown" else cloud,
        "platform": kind,
    }
    return {key: fact for key, fact in known.items() if fact} | {
        "region": platform.get("region"),
        "availability_zone": platform.get("zone"),
        "public_ssh_keys": platform.get("ssh-keys", []),
    }


def _of_node() -> Table:
    data = limits.read_node_file("/etc/os-release") or limits.read_node_file("/usr/lib/os-release")
    release = dict(re.findall(r"(?m)^(\w+)=[\"']?([^\"'\n]*)", (data or b"").decode("latin-1")))
    return {
        "distro": release.get("ID", ""),
        "variant": release.get("ID", ""),
        "distro_release": release.get("VERSION_CODENAME", ""),
        "distro_version": release.get("VERSION_ID", ""),
        "machine": os.uname().machine,
        "kernel_release": os.uname().release if node.is_live() else "",
    }


class _MetaData(dict[str, Any]):
    """A platform's document, in which `local_hostname` also finds `local-hostname`."""

    def __init__(self, document: Mapping[str, Any], stand_ins: set[str] | None) -> None:
        super().__init__({key: _nested(item) for key, item in document.items()})
        self._document, self._stand_ins = document, stand_ins
        self.fallbacks: Table = {}

    def __missing__(self, key: str) -> Any:
        for spelling in dict.fromkeys((str(key).replace("_", "-"), key)):
            if (found := self._document.get(spelling)) is not None:
                return _nested(found)
        if (fallback := self.fallbacks.get(str(key).replace("-", "_"))) is not None:
            return fallback
        if self._stand_ins is None:
            raise KeyError(key)
        return _StandIn(f"ds.meta_data.{key}", self._stand_ins)

    def get(self, key: str, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default

    def __contains__(self, key: object) -> bool:
        return self.get(str(key)) is not None


def _nested(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_nested, value))
    return _MetaData(value, None) if isinstance(value, Mapping) else value


class _StandIn(str):
    """Text that is valid as a host name or in a path, and that has any key that is asked of it."""

    _name: str
    _used: set[str]

    def __new__(cls, name: str, used: set[str]) -> "_StandIn":
        word = re.sub(r"[^a-z0-9]+", "-", name.rpartition(".")[2].lower())[:20].strip("-")
        is_address = re.search(r"(^|-)ip(v4)?s?$", word)
        made = super().__new__(cls, "192.0.2.1" if is_address else f"example-{word or 'fact'}")
        made._name, made._used = name[:100], used
        return made

    def __getattribute__(self, attribute: str) -> Any:
        if not attribute.startswith("_"):
            self._used.add(self._name)
        return super().__getattribute__(attribute)

    def __str__(self) -> str:
        self._used.add(self._name)
        return super().__str__()

    def __eq__(self, other: object) -> bool:
        return str(self) == other

    def __ne__(self, other: object) -> bool:
        return str(self) != other

    def __hash__(self) -> int:
        return hash(str(self))

    def __add__(self, other: str) -> str:
        return str(self) + other

    def __radd__(self, other: str) -> str:
        return other + str(self)

    def __iter__(self) -> Iterator[str]:
        return iter([str(self)])  # A loop over a list of facts runs once.

    def __getitem__(self, key: Any) -> str:
        if isinstance(key, slice):
            return str(self)[key]
        return _StandIn(f"{self._name}.{key}", self._used)
