"""OpenNebula: the variables in context.sh on the context disc. The script is never run."""

import re

from ebc_core import state
from ebc_core.logins.hashes import is_password_hash
from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import platform_network
from ebc_providers.framework.facts import is_user_name, table, with_common_names
from ebc_providers.framework.results import Facts, Found, from_facts, from_platform
from ebc_providers.framework.shell_variables import first_set, statements
from ebc_providers.networks.opennebula import as_version1

_PATHS = (f"{state.MEDIA}/context/context.sh", f"{state.MEDIA}/cdrom/context.sh")
_USER_DATA = ("USER_DATA", "USERDATA")
# OpenNebula's own guest packages act on these.
_NOT_READ = ("START_SCRIPT", "START_SCRIPT_BASE64", "INIT_SCRIPTS")
_PASSWORDS = ("CRYPTED_PASSWORD_BASE64", "PASSWORD_BASE64", "CRYPTED_PASSWORD", "PASSWORD")


def user_data() -> Found | None:
    """Read USER_DATA from context.sh on OpenNebula's disc, labelled CONTEXT or CDROM."""
    path, variables = _context()
    if unread := [name for name in _NOT_READ if variables.get(name)]:
        log.warn(f"{path}: {', '.join(unread)} will have no effect; use USER_DATA instead")
    desc = f"USER_DATA in {path}"
    text = first_set(variables, *_USER_DATA).encode(errors="surrogateescape")
    encoding = first_set(variables, "USERDATA_ENCODING", "USER_DATA_ENCODING")
    data = properties.unwrap(text, encoding.encode(errors="replace"), desc)
    return from_platform({desc: data}, lambda: _facts(variables))


def facts() -> Found | None:
    """Set settings.platform from context.sh on OpenNebula's disc, labelled CONTEXT or CDROM."""
    path, variables = _context()
    if not variables:
        return None
    found = from_facts(_facts(variables), path)
    platform = found.settings["platform"]
    try:
        platform |= _password(variables, platform.get("instance-id", ""))
    except Failure as failure:
        log.warn(f"{path}: the password is not set: {failure}")
    sudo = first_set(variables, "USERNAME_SUDO", "GRANT_SUDO").upper()
    if "admin" in platform and sudo not in ("", "YES"):
        found.settings["provision"] = {"default-user": {"sudo": False}}
    return platform_network.added(found, path, lambda: as_version1(variables))


def _password(variables: dict[str, str], instance_id: str) -> Table:
    """Return the fact for the first of the four variables that is set."""
    if not (name := next(filter(variables.get, _PASSWORDS), "")):
        return {}
    from ebc_providers.framework import passwords  # Slow to load, and many VMs have none.

    text = variables[name]
    if name.endswith("_BASE64"):
        data = properties.unwrap(text.encode(errors="replace"), b"base64", name)
        text = data.decode(errors="replace").rstrip("\r\n")
    if not name.startswith("CRYPTED"):
        return {"password-hash": passwords.hashed(text, instance_id)} if text else {}
    if not (text.startswith("$") and is_password_hash(text.strip())):
        raise Failure(f"{name} is not a hash, as from `openssl passwd -6`")
    return {"password-hash": text.strip()}


def _facts(variables: dict[str, str]) -> Facts:
    keys = [variables.get("SSH_PUBLIC_KEY"), variables.get("SSH_KEY")]
    name = first_set(variables, "USERNAME").strip()
    is_named = name != "root" and is_user_name(name)
    platform = table(
        "opennebula",
        instance_id=first_set(variables, "VMID", "VM_ID"),
        hostname=first_set(variables, "SET_HOSTNAME", "HOSTNAME"),
        private_ipv4=variables.get("ETH0_IP"),
        ipv6=variables.get("ETH0_IP6"),
        ssh_keys=None if is_named else keys,
        users={name: keys} if name not in ("", "root") else None,
    )
    platform |= {"admin": name} if is_named else {}
    return Facts(platform, with_common_names(variables, platform))


def _context() -> tuple[str, dict[str, str]]:
    for path in _PATHS:
        if (data := limits.read_node_file(path, limits.ENCODED_USER_DATA)) is not None:
            return path, _variables(data.decode("utf-8-sig", "surrogateescape"), path)
    return _PATHS[0], {}


def _variables(script: str, path: str) -> dict[str, str]:
    variables: dict[str, str] = {}
    for line, words, expands in statements(script, path):
        pairs = [word.partition("=") for word in words[words[0] == "export" :]]
        if not expands and all(re.fullmatch(r"\w+", name) and sign for name, sign, _ in pairs):
            variables.update((name, value) for name, _, value in pairs)
        elif any(name in _USER_DATA and sign for name, sign, _ in pairs):
            raise Failure(f"{path}, line {line}: put the user data in single quotes, or use base64")
        else:
            log.warn(f"{path}, line {line} is skipped: only a shell could run it")
    return variables
