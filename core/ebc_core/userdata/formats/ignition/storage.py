"""Ignition's disks, arrays, encrypted volumes and file systems, respelt as settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import PATH_TABLES
from ebc_core.settings.tree import Table, clean_path, lookup, quote
from ebc_core.userdata.formats.ignition.config import Config

SECTIONS = ("disks", "raid", "luks", "filesystems")
# Spec 2 mounts a file system at a passing place to write its files. Ours must outlast a reboot.
_SPEC_2_MOUNTS = "/mnt/ignition"
_LEVELS = {"stripe": "raid0", "mirror": "raid1"}


class Mounts(NamedTuple):
    """Where the file systems that get files in spec 2 are mounted."""

    by_name: Mapping[str, str] = {}
    by_device: Mapping[str, str] = {}


def found_in(config: Config, mounts: Mounts) -> Iterator[tuple[str, str, Table]]:
    """Each entry's section, key and fields."""
    for section in SECTIONS:
        for given in lookup(config.body, "storage", section) or ():
            if section == "filesystems" and config.generation == 2:
                given = _from_spec_2(given.get("mount", {}), mounts.by_device)
            if not given:
                continue
            fields = _respelt(given)
            key = fields.pop("name" if section in ("raid", "luks") else "device", "")
            if not key:
                raise Failure(f"{config.source}: an entry of storage.{section} has no device")
            if "partitions" in fields:
                fields["partitions"] = _partitions(fields["partitions"], config, key)
            yield section, clean_path(key), fields


def _respelt(given: Table) -> Table:
    return {re.sub("[A-Z]", r"-\g<0>", key).lower(): value for key, value in given.items()}


def _from_spec_2(mount: Table, mounts: Mapping[str, str]) -> Table:
    fields = {key: value for key, value in mount.items() if key != "create"}
    if lookup(mount, "create", "force"):
        fields["wipeFilesystem"] = True
    if options := lookup(mount, "create", "options"):
        fields["options"] = [*options, *fields.get("options", ())]
    if point := mounts.get(clean_path(mount.get("device", ""))):
        fields["path"] = point
    return fields


def _partitions(given: list[Table], config: Config, device: str) -> Table:
    """By number or, without one, by label. That is also how spec 3 merges them."""
    found = {}
    for place, partition in enumerate(given, 1):
        fields = _respelt({k: v for k, v in partition.items() if not k.endswith("MiB")})
        for key in ("size", "start"):
            if f"{key}MiB" in partition:
                fields[key] = f"{partition[f'{key}MiB']}M"
            elif key in fields:
                fields[key] = f"{fields[key]}s"
            if fields.get(key) in ("0M", "0s"):
                fields[key] = "0"
        label = fields.get("label", "")
        name = f"label-{label}" if label.isdigit() else label or f"unnamed-{place}"
        name = str(fields.pop("number", 0) or name)
        if name in found:
            problem = f"{quote(device[:200])} has the partition {quote(name[:40])} twice"
            raise Failure(f"{config.source}: {problem}; keep one")
        found[name] = fields
    return found


def spec_2_mounts(configs: Sequence[Config]) -> Mounts:
    declared, used = dict[str, Table](), set()
    for config in configs:
        storage = config.body.get("storage", {})
        declared |= {each.get("name"): each for each in storage.get("filesystems", ())}
        used |= {node.get("filesystem") for kind in PATH_TABLES for node in storage.get(kind, ())}
    by_name, by_device = {}, dict[str, str]()
    for name, each in declared.items():
        if name and name in used and (device := lookup(each, "mount", "device")):
            point = f"{_SPEC_2_MOUNTS}/{re.sub(r'[^A-Za-z0-9_-]', '_', name)}"
            by_name[name] = by_device.setdefault(clean_path(device), point)
        elif name and each.get("path"):  # It is mounted already, and the root is at /sysroot.
            by_name[name] = re.sub("^/sysroot(/|$)", "/", each["path"])
    return Mounts(by_name, by_device)


def finished(section: str, merged: Table) -> Table:
    """Merging needed the blank fields, and they go now. Empty if the entry asks for nothing."""
    fields = _without_blanks(merged)
    if section == "disks" and "partitions" in fields:
        partitions = fields["partitions"].items()
        fields["partitions"] = {name: _finished_partition(name, p) for name, p in partitions}
    elif section == "raid" and "level" in fields:
        level = _LEVELS.get(fields["level"]) or fields["level"]
        fields["level"] = f"raid{level}" if level.isdigit() else level
        fields["devices"] = list(dict.fromkeys(fields.get("devices", ())))
    elif section == "luks":
        fields.pop("cex", None)
        fields |= _unlocking(fields.pop("clevis", {}))
        if not lookup(fields, "key-file", "source"):
            fields.pop("key-file", None)
    elif section == "filesystems" and fields:
        path = fields.pop("path", None)
        if fields.get("format") == "swap":
            fields["mount"] = False  # Ignition leaves turning it on to a unit.
        elif path and fields.get("format") != "none":
            fields["mount"] = path
    return fields


def _unlocking(clevis: Table) -> Table:
    """Return the settings that unlock a volume as these Clevis pins would."""
    if clevis.get("tang") or lookup(clevis, "custom", "pin"):
        raise Failure("of Clevis, only tpm2 is supported; use that or a key file")
    if clevis.get("threshold", 0) > 1:
        raise Failure("clevis.threshold is more than its pins can meet; lower it")
    return {"tpm2": True} if clevis.get("tpm2") else {}


def _finished_partition(name: str, merged: Table) -> Table:
    fields = _without_blanks(merged)
    if merged.get("should-exist") is False:
        fields["should-exist"] = False
    if fields.get("start") == "0":
        del fields["start"]
    if not name.isdigit() and fields.setdefault("label", "") == name:
        del fields["label"]
    return fields


def _without_blanks(fields: Table) -> Table:
    return {key: value for key, value in fields.items() if value}
