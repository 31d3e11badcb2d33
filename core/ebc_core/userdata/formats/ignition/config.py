"""Reading one Ignition config: its version, its shape, and what we must refuse."""

from typing import Any, NamedTuple

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import KeyPath, Table, dotted, lookup, quote, suggestion

VERSIONS = (*(f"2.{n}.0" for n in range(5)), *(f"3.{n}.0" for n in range(7)))
_ACCEPTED = "the versions accepted are 2.0.0 to 2.4.0 and 3.0.0 to 3.6.0"

# A shape is a type, a table of shapes, or a list of one shape. Each generation has one, with
# the fields of its newest spec: a field that is too new for the stated version is honoured.
_RESOURCE = {
    "source": str,
    "compression": str,
    "verification": {"hash": str},
    "httpHeaders": [{"name": str, "value": str}],
}
_OWNER = {"id": int, "name": str}
_ACCOUNT = {
    **dict.fromkeys(("gecos", "homeDir", "primaryGroup", "shell"), str),
    **dict.fromkeys(("noCreateHome", "noUserGroup", "noLogInit", "system"), bool),
    "uid": int,
    "groups": [str],
}
_UNIT_FILE = {"name": str, "contents": str, "dropins": [{"name": str, "contents": str}]}
_WORDS = {str: "a string", int: "an integer", bool: "true or false", dict: "an object"}


def _shape(old: bool) -> Table:
    # Spec 3 has no `filesystem`, but configs that were converted by hand often keep it.
    node = {"path": str, "overwrite": bool, "user": _OWNER, "group": _OWNER, "filesystem": str}
    named = {"name": str, "passwordHash": str} | ({} if old else {"shouldExist": bool})
    user = named | _ACCOUNT | {"sshAuthorizedKeys": [str]} | ({"create": _ACCOUNT} if old else {})
    unit = _UNIT_FILE | {"enabled": bool, "mask": bool} | ({"enable": bool} if old else {})
    file = node | {"mode": int, "contents": _RESOURCE, "append": bool if old else [_RESOURCE]}
    return {
        "ignition": {
            "version": str,
            "config": {"replace": _RESOURCE, "append" if old else "merge": [_RESOURCE]},
            "timeouts": {"httpResponseHeaders": int, "httpTotal": int},
            "security": {"tls": {"certificateAuthorities": [_RESOURCE]}},
            "proxy": {"httpProxy": str, "httpsProxy": str, "noProxy": [str]},
        },
        "storage": {
            "files": [file],
            "directories": [node | {"mode": int}],
            "links": [node | {"target": str, "hard": bool}],
            "filesystems": [dict],
        },
        "systemd": {"units": [unit]},
        "passwd": {"users": [user], "groups": [named | {"gid": int, "system": bool}]},
    } | ({"networkd": {"units": [_UNIT_FILE]}} if old else {})


class Config(NamedTuple):
    source: str
    version: str
    body: Table  # Of the right shape, without nulls.

    @property
    def generation(self) -> int:
        return int(self.version[0])


def parse(document: Table, source: str) -> Config | None:
    if not document:
        return None
    version = _version(document)
    _refuse_initramfs(document, source)
    return Config(source, version, _checked(document, _shape(version < "3"), (), version))


def _version(document: Table) -> str:
    if "ignitionVersion" in document:
        raise Failure(f"this is an Ignition config of spec 1; {_ACCEPTED}")
    if "ignition" not in document:
        raise Failure(
            "this is JSON, but has no `ignition` section and no `settings`; "
            "if it is a cloud-config, put the line #cloud-config above it"
        )
    version = lookup(document, "ignition", "version")
    if version not in VERSIONS:
        found = "missing" if version is None else quote(str(version)[:30])
        raise Failure(f"ignition.version is {found}; {_ACCEPTED}")
    return str(version)


def is_empty(value: Any) -> bool:
    """Generators write every section out, whether it asks for something or not."""
    if isinstance(value, dict):
        return all(map(is_empty, value.values()))
    return value in (None, "", [])


def _refuse_initramfs(document: Table, source: str) -> None:
    sections = [
        ("storage", "disks"),
        ("storage", "raid"),
        ("storage", "luks"),
        ("kernelArguments",),
    ]
    found = [dotted(path) for path in sections if not is_empty(lookup(document, *path))]
    filesystems = lookup(document, "storage", "filesystems")
    for index, filesystem in enumerate(filesystems if isinstance(filesystems, list) else ()):
        mount = lookup(filesystem, "mount") or filesystem
        is_root = lookup(filesystem, "name") == "root" or lookup(filesystem, "path") == "/"
        if not is_root or lookup(mount, "wipeFilesystem") or lookup(mount, "create") is not None:
            found.append(f"storage.filesystems[{index}]")
        else:
            log.warn(f"{source}: storage.filesystems[{index}]: the root is used as it is")
    if found:
        raise Failure(
            f"{', '.join(found[:10])} would need an initramfs, and this suite runs after it; "
            "set up disks, filesystems and kernel arguments in the image"
        )


def _checked(value: Any, shape: Any, path: KeyPath, version: str) -> Any:
    kind: Any = shape if isinstance(shape, type) else type(shape)
    if type(value) != kind:  # noqa: E721 - true is not an integer here
        decimal = " (modes are decimal: 420 is 0644)" if path[-1] == "mode" else ""
        raise Failure(f"{dotted(path)} must be {_WORDS.get(kind, 'an array')}{decimal}")
    if isinstance(shape, list):
        return [_checked(item, shape[0], (*path, n), version) for n, item in enumerate(value)]
    if not isinstance(shape, dict):
        return value
    for key, item in value.items():
        if key not in shape and not is_empty(item):
            raise Failure(
                f"{dotted((*path, key))} is not part of Ignition spec {version}; "
                + suggestion(key, shape)
            )
    for key in ("path", "name"):
        if key in shape and isinstance(path[-1], int) and not value.get(key):
            raise Failure(f"{dotted(path)} has no {key}")
    return {
        key: _checked(item, shape[key], (*path, key), version)
        for key, item in value.items()
        if key in shape and item is not None
    }
