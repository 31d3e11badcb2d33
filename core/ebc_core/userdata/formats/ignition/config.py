"""Reading one Ignition config: its version, its shape, and what we must refuse."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import KeyPath, Table, dotted, lookup, quote, suggestion
from ebc_core.userdata.formats.ignition import initramfs
from ebc_core.userdata.key_lines import KeyLines

VERSIONS = (*(f"2.{n}.0" for n in range(5)), *(f"3.{n}.0" for n in range(7)))
_MOST_FAULTS = 100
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
_CLEVIS = {
    "tpm2": bool,
    "tang": [dict.fromkeys(("url", "thumbprint", "advertisement"), str)],
    "threshold": int,
    "custom": {"pin": str, "config": str, "needsNetwork": bool},
}


def _storage_shape(old: bool) -> Table:
    partition = {
        **dict.fromkeys(("label", "typeGuid", "guid"), str),
        **dict.fromkeys(("number", "sizeMiB", "startMiB", *("size", "start") * old), int),
        **dict.fromkeys(("wipePartitionEntry", "shouldExist", "resize"), bool),
    }
    volume = {"device": str, "label": str, "uuid": str, "options": [str]}
    filesystem = volume | {"format": str, "wipeFilesystem": bool}
    common = {
        "disks": [{"device": str, "wipeTable": bool, "partitions": [partition]}],
        "raid": [{"name": str, "level": str, "devices": [str], "spares": int, "options": [str]}],
    }
    if old:
        mount = filesystem | {"create": {"force": bool, "options": [str]}}
        return common | {"filesystems": [{"name": str, "path": str, "mount": mount}]}
    luks = volume | {"name": str, "keyFile": _RESOURCE, "clevis": _CLEVIS, "cex": {"enabled": bool}}
    return common | {
        "luks": [luks | {"wipeVolume": bool, "discard": bool, "openOptions": [str]}],
        "filesystems": [filesystem | {"path": str, "mountOptions": [str]}],
    }


def shape_of(old: bool) -> Table:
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
        }
        | _storage_shape(old),
        "systemd": {"units": [unit]},
        "passwd": {"users": [user], "groups": [named | {"gid": int, "system": bool}]},
    } | ({"networkd": {"units": [_UNIT_FILE]}} if old else {})


class Config(NamedTuple):
    source: str
    version: str
    body: Table  # Of the right shape, without nulls.
    faults: list[tuple[KeyPath, str]]  # What was left out of the body, and why.
    paths: dict[int, KeyPath]  # By its id, where each table of the body is in the document.
    line: Callable[[KeyPath], int | None]
    language: str = ""  # What it was written in, if not in Ignition's JSON.

    @property
    def generation(self) -> int:
        return int(self.version[0])


def parse(document: Table, source: str, text: str) -> Config | None:
    if not document:
        return None
    version = _version(document)
    if needs := [dotted(path) + which for path, which in initramfs.needs(document, source)]:
        raise Failure(f"{' and '.join(needs[:10])} {initramfs.REASON}")
    config = Config(source, version, {}, [], {}, KeyLines(text).line)
    return config._replace(body=checked(document, shape_of(version < "3"), (), config))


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


def checked(value: Any, shape: Any, path: KeyPath, config: Config) -> Any:
    """The value without nulls and faults, or None if it is unusable as a whole."""
    kind: Any = shape if isinstance(shape, type) else type(shape)
    if type(value) != kind:  # noqa: E721 - true is not an integer here
        is_mode = path[-1] == "mode" and not config.language
        decimal = " (modes are decimal: 420 is 0644)" if is_mode else ""
        fault(config, path, f"must be {_WORDS.get(kind, 'an array')}{decimal}")
        return None
    if isinstance(shape, list):
        items = (checked(item, shape[0], (*path, n), config) for n, item in enumerate(value))
        return [item for item in items if item is not None]
    if not isinstance(shape, dict):
        return value
    unknown = [key for key, item in value.items() if key not in shape and not is_empty(item)]
    for key in unknown[: max(0, _MOST_FAULTS - len(config.faults))]:
        language = config.language or f"Ignition spec {config.version}"
        fault(config, (*path, key), f"is not part of {language}; {suggestion(key, shape)}")
    is_named = (
        bool(path) and isinstance(path[-1], int) and not {"filesystems", "trees"}.intersection(path)
    )
    naming = [key for key in ("path", "name") if is_named and key in shape]
    for key in naming:
        if not value.get(key) and not unknown:
            fault(config, path, f"has no {key}")
    given = ((key, item) for key, item in value.items() if key in shape and item is not None)
    kept = ((key, checked(item, shape[key], (*path, key), config)) for key, item in given)
    table = {key: item for key, item in kept if item is not None}
    config.paths[id(table)] = path
    return table if all(map(table.get, naming)) else None


def fault(config: Config, path: KeyPath, predicate: str) -> None:
    """Note what is wrong with the value at a path."""
    if len(config.faults) < _MOST_FAULTS:
        config.faults.append(
            (path, dotted(path) + ("" if predicate[0] == "," else " ") + predicate)
        )
