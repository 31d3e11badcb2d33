"""LXD and Incus: the instance's configuration, from a Unix socket."""

import os

from ebc_core.net.metadata import Service, Session
from ebc_core.runtime import conditions, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud, discs, platform_network, seeds, siblings
from ebc_providers.framework.facts import json_value, yaml_object
from ebc_providers.framework.results import Facts, Found, from_facts, from_platform

_SOCKETS = ("/dev/incus/sock", "/dev/lxd/sock")
_PORTS = {"com.canonical.lxd", "org.linuxcontainers.lxd", "org.linuxcontainers.incus"}
_REFUSED = "only root may ask, and security.devlxd or security.guestapi must not be false"
_SERVICE = Service("the LXD or Incus agent", _SOCKETS, causes={401: _REFUSED, 403: _REFUSED})


def user_data() -> Found | None:
    """Read cloud-init.user-data and cloud-init.vendor-data from LXD or Incus."""
    if not (session := _session()):
        return None
    own = _config(session, "user-data")
    if seeds.delivers(own):
        log.info("no data: the same user data is in a seed, and is left to the NoCloud provider")
        return None
    return from_platform(
        {"LXD user data": own},
        lambda: _facts(session),
        lambda: {"LXD vendor data": _config(session, "vendor-data")},
    )


def facts() -> Found | None:
    """Set settings.platform from LXD or Incus."""
    if not (session := _session()):
        return None
    found = from_facts(_facts(session), "LXD meta-data")
    data = _config(session, "network-config")
    return platform_network.added(found, "LXD network-config", lambda: data)


def _config(session: Session, name: str) -> bytes | None:
    return session.get(f"/1.0/config/cloud-init.{name}") or session.get(f"/1.0/config/user.{name}")


def _facts(session: Session) -> Facts:
    if (data := session.get("/1.0/meta-data")) is None:
        raise Failure(f"{_SERVICE.name} has no meta-data; is this really LXD or Incus?")
    described = seeds.facts_in(yaml_object(data, "LXD meta-data"), "lxd")
    return described._replace(more=lambda: _ds(session))


def _ds(session: Session) -> Table:
    """Return the instance's keys and devices, as cloud-init has them."""
    paths = json_value(session.get("/1.0/config") or b"[]", "LXD's list of keys")
    names = [str(path).rpartition("/")[2] for path in paths] if isinstance(paths, list) else []
    return {
        "_metadata_api_version": "1.0",
        "meta-data": {},
        "config": {name: cloud.item(session, f"/1.0/config/{name}") for name in names},
        "devices": json_value(session.get("/1.0/devices") or b"{}", "LXD's devices"),
    }


def _session() -> Session | None:
    """Return a session with LXD's socket, or None if there is not going to be one.

    In a VM the socket appears only once the agent runs. Other signs say that it will.
    """
    if any(os.path.lexists(node.path(each, follow=False)) for each in _SOCKETS):
        return _SERVICE.session()
    if not (_is_vm() or conditions.is_named_platform("lxd")):
        log.info("no data: no socket, board name or virtio port shows LXD or Incus")
        return None
    if siblings.reads("nocloud") and seeds.local():
        log.info("no data: no agent runs, and a NoCloud seed takes its place")
        return None
    return _SERVICE.session()


def _is_vm() -> bool:
    if node.dmi("board_name") in ("LXD", "Incus"):
        return True
    ports = discs.names("/sys/class/virtio-ports")
    names = [node.sysfs(f"class/virtio-ports/{port}/name") for port in ports]
    return not _PORTS.isdisjoint([*names, *discs.names("/dev/virtio-ports")])
