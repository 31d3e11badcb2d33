"""Google Compute Engine."""

import json
import re
from functools import partial

from ebc_core.net.cloud_services import GCE
from ebc_core.net.metadata import Session
from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient
from ebc_core.settings.tree import Table, quote
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import agents, cloud, discs
from ebc_providers.framework.facts import json_object, json_value, pick
from ebc_providers.framework.results import Found

_INSTANCE, _PROJECT = "/computeMetadata/v1/instance", "/computeMetadata/v1/project"
_TRUE = ("true", "t", "yes", "y", "1")


def _document(session: Session) -> Table:
    """Item by item: a recursive request would bring every script and secret in the attributes."""
    names = ("ip", "access-configs/0/external-ip", "ipv6s")
    link = [f"network-interfaces/0/{name}" for name in names]
    document = cloud.items(session, _INSTANCE, "id", "hostname", "zone", "machine-type", *link)
    for name in ("zone", "machine-type"):
        document[name] = document.get(name, "").rpartition("/")[2]
    tags = json_value(session.get(f"{_INSTANCE}/tags") or b"[]", "GCE's network tags")
    users = {} if agents.google_has_accounts() else _users(_key_lines(session))
    return document | {"tags": tags, "public-keys": users.pop("cloudinit", []), "users": users}


def _key_lines(session: Session) -> list[str]:
    def attribute(owner: str, name: str) -> str:
        return cloud.item(session, f"{owner}/attributes/{name}")

    os_login = attribute(_INSTANCE, "enable-oslogin") or attribute(_PROJECT, "enable-oslogin")
    if os_login.lower() in _TRUE:
        log.advise(
            "OS Login is on, so no key from the metadata is used; Google's agent provides it"
        )
        return []
    # The deprecated sshKeys blocks the project's keys too.
    lists = [attribute(_INSTANCE, "ssh-keys"), deprecated := attribute(_INSTANCE, "sshKeys")]
    if not deprecated and attribute(_INSTANCE, "block-project-ssh-keys").lower() not in _TRUE:
        lists += [attribute(_PROJECT, "ssh-keys"), attribute(_PROJECT, "sshKeys")]
    return [line.strip() for line in "\n".join(lists).split("\n")]


def _users(lines: list[str]) -> dict[str, list[str]]:
    users: dict[str, list[str]] = {}
    for line in lines:
        name, colon, key = line.partition(":")
        if not line or line.startswith("#"):
            continue
        if not colon or " " in name.strip():
            log.warn("a line of GCE's ssh-keys is left out: it must look like USER:KEY")
        elif "google-ssh" in key.split():
            log.advise(
                f"a key for {quote(name[:40])} is left out: it expires, and would stay for good"
            )
        else:
            users.setdefault(name.strip(), []).append(key)
    return users


def _ds(session: Session, document: Table) -> Table:
    """Return what cloud-init has: each owner's attributes as JSON text, here without user data."""
    found = {}
    for key, owner in (("instance-data", _INSTANCE), ("project-data", _PROJECT)):
        data = session.get(f"{owner}/attributes/?recursive=true") or b"{}"
        attributes = json_object(data, "GCE's attributes")
        found[key] = json.dumps({k: v for k, v in attributes.items() if k != "user-data"})
    by_user = document["users"] | {"cloudinit": document["public-keys"]}
    lines = [f"{name}:{key}" for name, keys in by_user.items() for key in keys]
    return {"meta_data": found | {"public-keys-data": lines}}


def _unwrap(data: bytes, session: Session, desc: str) -> bytes:
    return properties.unwrap(data, session.get(f"{_INSTANCE}/attributes/user-data-encoding"), desc)


_CLOUD = cloud.Cloud(
    "gcp",
    "GCE",
    GCE,
    f"{_INSTANCE}/attributes/user-data",
    _document,
    {
        "instance_id": "id",
        "hostname": "hostname",
        "region": lambda it: it["zone"].rpartition("-")[0],
        "zone": "zone",
        "instance_type": "machine-type",
        "private_ipv4": "network-interfaces.0.ip",
        "public_ipv4": "network-interfaces.0.access-configs.0.external-ip",
        "ipv6": lambda it: (pick(it, "network-interfaces.0.ipv6s") or "").partition("\n")[0],
        "tags": "tags",
        "ssh_keys": "public-keys",
        "users": "users",
    },
    unwrap=_unwrap,
    ds=_ds,
)


def facts() -> Found | None:
    """Set settings.platform, with the accounts in ssh-keys, from GCE's metadata server.

    GCE_METADATA_HOST names another HOST:PORT, and skips the test for GCE.
    """
    if not (found := _CLOUD.facts()):
        return None
    platform = found.settings["platform"]
    if agents.google_has_accounts():
        log.info(f"the accounts in ssh-keys are left to {agents.GOOGLE}, which also removes them")
        platform["accounts-left-to"] = "google-guest-agent"
    elif not (platform.get("ssh-keys") or any(platform.get("users", {}).values())):
        platform["no-keys"] = True  # So `rerun` can revoke the last one.
    return found


def user_data() -> Found | None:
    """Read the user-data attribute of a Google Compute Engine instance.

    The attribute user-data-encoding may say that it is base64.
    GCE_METADATA_HOST names another HOST:PORT, and skips the test for GCE.
    """
    return _CLOUD.user_data()


def check_in() -> None:
    """Publish the SSH host keys as guest attributes, with which gcloud verifies the machine."""
    if agents.google_has_host_keys() or not (session := GCE.session()):
        return
    for name in discs.names("/etc/ssh"):
        if not (name.startswith("ssh_host_") and name.endswith("_key.pub")):
            continue
        if not (
            key := re.match(rb"([\w@.-]+) (\S+)", limits.read_node_file(f"/etc/ssh/{name}") or b"")
        ):
            continue
        path = f"{_INSTANCE}/guest-attributes/hostkeys/{key[1].decode()}"
        try:
            session.send("PUT", path, partial(key.group, 2), {})
        except Transient:
            raise
        except Failure:
            log.info("the host keys are not published, since enable-guest-attributes is not set")
            return


def hand_over() -> None:
    """Tell Google's guest agent, before it starts, that it is not to replace the SSH host keys."""
    agents.take_host_keys_from_google()
