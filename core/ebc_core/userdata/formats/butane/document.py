"""Reading one Butane config: its version and its shape, and its keys as Ignition spells them."""

import re
from functools import cache, partial
from typing import Any

from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import KeyPath, Table, quote
from ebc_core.userdata.formats import yaml_reader
from ebc_core.userdata.formats.ignition import config as ignition
from ebc_core.userdata.formats.ignition.config import Config

# The Ignition spec of each version. What the experimental ones add fits into the newest spec.
_SPECS = {
    "fcos": {f"1.{n}.0": f"3.{spec}.0" for n, spec in enumerate((0, 1, 2, 2, 3, 4, 5, 6))}
    | {"1.8.0-experimental": "3.6.0"},
    "flatcar": {"1.0.0": "3.3.0", "1.1.0": "3.4.0", "1.2.0-experimental": "3.6.0"},
}
_TRUE, _FALSE = ("true", "yes", "y", "on"), ("false", "no", "n", "off")


def parse(document: Table, source: str) -> Config:
    """Return the config with Ignition's keys. Butane's shorthands are still in it."""
    variant, version = (str(document.get(key) or "")[:30] for key in ("variant", "version"))
    line = partial(_line, document)
    if variant not in _SPECS:
        raise Failure(
            f"{source}, line {line(('variant',))}: Butane's variant {quote(variant)} is not "
            "read; use fcos or flatcar"
        )
    if version not in _SPECS[variant]:
        stable = [each for each in _SPECS[variant] if "-" not in each]
        raise Failure(
            f"{source}, line {line(('version',)) or line(('variant',))}: version is "
            f"{quote(version) if version else 'missing'}; "
            f"the versions of {variant} are {stable[0]} to {stable[-1]}"
        )
    config = Config(source, _SPECS[variant][version], {}, [], {}, line, f"Butane's {variant}")
    shape = _shape(variant)
    body = ignition.checked(_typed(document, shape, (), config), shape, (), config)
    _respell(body)
    del body["variant"], body["version"]
    body["ignition"] = {"version": config.version} | body.get("ignition", {})
    return config._replace(body=body)


def as_written(path: KeyPath) -> KeyPath:
    """Return a path of Ignition's keys in Butane's spelling."""
    return tuple(
        re.sub("MiB|[A-Z]", r"_\g<0>", key).lower() if isinstance(key, str) else key for key in path
    )


def _respell(value: Any) -> None:
    """Change the keys in place, since a config knows its tables by their ids."""
    if isinstance(value, dict):
        entries = list(value.items())
        value.clear()
        for key, item in entries:
            value[re.sub("_(.)", lambda x: x[1].upper(), key.replace("_mib", "MiB"))] = item
            _respell(item)
    elif isinstance(value, list):
        for item in value:
            _respell(item)


def _line(value: Any, path: KeyPath) -> int | None:
    """Return the line of a key, in either spelling, or else of the nearest table around it."""
    line = None
    for key, respelt in zip(path, as_written(path), strict=True):
        if isinstance(value, yaml_reader.Mapping) and (key in value or respelt in value):
            name = str(key if key in value else respelt)
            line, value = value.lines[name], value[name]
        elif isinstance(value, yaml_reader.Sequence) and isinstance(key, int) and key < len(value):
            line, value = value.lines[key], value[key]
        else:
            break
    return line


def _from_ignition(shape: Any) -> Any:
    if isinstance(shape, list):
        return [_from_ignition(shape[0])]
    if not isinstance(shape, dict):
        return shape
    own = {as_written((key,))[0]: _from_ignition(item) for key, item in shape.items()}
    own.pop("filesystem", None)
    if "source" in shape:
        own |= {"inline": str, "local": str}
    return own | ({"contents_local": str} if shape.get("contents") is str else {})


@cache
def _shape(variant: str) -> Table:
    """Return the keys of the newest version. As in Ignition, an older one may use them too."""
    shape: Table = _from_ignition(ignition.shape_of(old=False))
    storage, systemd = shape["storage"], shape["systemd"]
    del shape["ignition"]["version"]
    shape["passwd"]["users"][0]["ssh_authorized_keys_local"] = [str]
    storage["filesystems"][0]["with_mount_unit"] = bool
    owners = {role: storage["files"][0][role] for role in ("user", "group")}
    storage["trees"] = [owners | {"local": str, "path": str, "file_mode": int, "dir_mode": int}]
    unit_file = systemd["units"][0]["dropins"][0]
    systemd["quadlets"] = [unit_file | {"rootful": bool, "dropins": [unit_file]}]
    shape["kernel_arguments"] = {"should_exist": [str], "should_not_exist": [str]}
    if variant == "fcos":
        luks = storage["luks"][0]
        boot_luks = luks["clevis"] | {key: luks[key] for key in ("cex", "discard", "device")}
        shape["boot_device"] = {"layout": str, "luks": boot_luks, "mirror": {"devices": [str]}}
        shape["grub"] = {"users": [{"name": str, "password_hash": str}]}
    return shape | {"variant": str, "version": str}


def _typed(value: Any, shape: Any, path: KeyPath, config: Config) -> Any:
    """Give each scalar the type that its key wants. So `name: no` is text, and 0o644 a number."""
    if isinstance(value, dict) and isinstance(shape, dict):
        return {key: _typed(x, shape.get(key), (*path, key), config) for key, x in value.items()}
    if isinstance(value, list) and isinstance(shape, list):
        return [_typed(x, shape[0], (*path, n), config) for n, x in enumerate(value)]
    if isinstance(value, bytes) and path[-1] == "inline":
        return value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        return value
    if shape is bool and value.lower() in (*_TRUE, *_FALSE):
        return value.lower() in _TRUE
    if shape is int and re.fullmatch(
        "0o?[0-7]{1,20}|0x[0-9a-fA-F]{1,15}|-?[1-9][0-9]{0,17}|0", value
    ):
        # Programs write 0644 as 420. People who write 644 or 400 have left out the 0.
        is_mode = str(path[-1]).endswith("mode") and re.fullmatch("[4-7][04-7]{2}", value)
        if is_mode and value[0] >= value[1] >= value[2]:
            ignition.fault(config, path, f"is decimal without its leading 0; write 0{value}")
            return None
        return int(value, 8 if re.match("0[0-7]", value) else 0)
    return value


def fault(config: Config, table: Table, key: str | None, predicate: str) -> None:
    """Note a fault in one of the config's tables, or in one of its keys."""
    path = as_written((*config.paths.get(id(table), ()), *([key] if key else ())))
    ignition.fault(config, path, predicate)
