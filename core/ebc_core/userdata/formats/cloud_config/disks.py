"""The keys for growing the root, partitions, file systems, mounts and swap."""

import re
from importlib import import_module
from types import ModuleType

from ebc_core.settings.tree import Table, clean_path, lookup
from ebc_core.userdata.formats.cloud_config import platform_disks
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_UNASKED = {"ephemeral": "scratch-mount", "ephemeral0": "scratch-mount", "swap": "platform-swap"}
_KERNEL_NAME = r"x?[shv]d[a-z]+[0-9]*|sr[0-9]+|nvme[0-9]+n[0-9]+(?:p[0-9]+)?"
_TAGS = ("/dev/", "LABEL=", "UUID=", "PARTLABEL=", "PARTUUID=")
# By sgdisk's codes. An MBR type is the first half of one.
_GPT_TYPES = {
    "0700": "ebd0a0a2-b9e5-4433-87c0-68b6b72699c7",
    "8200": "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f",
    "8300": "0fc63daf-8483-4772-8e79-3d69d8477de4",
    "8302": "933ac7e1-2eb4-4f13-b844-0e14e2aef915",
    "8309": "ca7d7ccb-63ed-4c53-861c-1742536059cc",
    "8e00": "e6d6d379-f507-44c2-a23c-238f2a3df928",
    "ef00": "c12a7328-f81f-11d2-ba4b-00a0c93ec93b",
    "ef02": "21686148-6449-6e6f-744e-656564454649",
    "fd00": "a19d880f-05fc-4d3b-a006-743f0f84911e",
}


def growth(config: Fields, out: Translation) -> None:
    fields = config["growpart"].fields("mode", "devices", "ignore_growroot_disabled")
    mode, resize = fields["mode"], config["resize_rootfs"]
    devices = fields["devices"].texts() if fields["devices"].is_given else ["/"]
    if mode.as_flag() is None:
        mode.choice("auto", "growpart", "gpart", "off")
    elif not mode.flag():
        devices = []
    if fields["ignore_growroot_disabled"].flag():
        fields["ignore_growroot_disabled"].ignore("remove /etc/growroot-disabled from the image")
    if resize.text() == "noblock" or resize.flag(default=True):
        what: bool | str = "/" in devices or "filesystem"
    else:
        what = "/" in devices and "partition"
    out.put(config["growpart"] if config["growpart"].is_given else resize, "grow-root", to=what)
    if others := [device for device in devices if device != "/"]:
        out.put(fields["devices"], "grow-partitions", to=others)


def disk_setup(config: Fields, out: Translation) -> None:
    for name, value in config["disk_setup"].entries().items():
        fields = value.fields("table_type", "layout", "overwrite")
        layout, table = fields["layout"], fields["table_type"].choice("mbr", "gpt")
        if not layout.raw or layout.as_flag() is False:
            value.note("has no layout, so it is not partitioned")
            continue
        if (device := _device(name, value, config, out)) is None:
            continue
        disk: Table = {"table": table} | _optional(device, out)
        if layout.raw != "remove":
            disk["partitions"] = _partitions(layout, table)
        if fields["overwrite"].flag():
            disk["wipe-table"] = "if-different" if "partitions" in disk else True
        elif "partitions" not in disk:
            raise layout.error("would erase the partitions; set `overwrite: true` to allow that")
        out.put(value, "disks", device, to=disk)


def _partitions(layout: Value, table: str) -> Table:
    """Translate a `layout` into partitions.

    As in cloud-init, the last partition takes the rest of the disk, whatever its share.
    """
    if layout.as_flag():
        return {"1": {}}
    found: Table = {}
    items = layout.items()
    for number, item in enumerate(items, 1):
        parts = item.one_or_more()
        if len(parts) not in (1, 2) or not 0 < parts[0].integer() <= 100:
            raise item.error("must be a percentage, or [percentage, type]")
        partition = {"size": f"{parts[0].integer()}%"} if number < len(items) else {}
        if parts[1:] and table == "mbr":
            partition["mbr-type"] = parts[1].text()
        elif parts[1:]:
            code = parts[1].text().lower()
            partition["type-guid"] = _GPT_TYPES.get(code.zfill(2).ljust(4, "0"), code)
        found[str(number)] = partition
    return found


def fs_setup(config: Fields, out: Translation) -> None:
    commands = []
    for item in config["fs_setup"].items():
        fields = item.fields(
            *("device", "partition", "filesystem", "label"),
            *("overwrite", "replace_fs", "extra_opts", "cmd"),
        )
        if (device := _device(fields.required("device").text(), item, config, out)) is None:
            continue
        entry, partition = _optional(device, out), fields["partition"]
        if re.search("-part[0-9]+$", device):
            pass  # As in cloud-init, a number in the device's name wins.
        elif partition.text().isdigit():
            device += f"-part{partition.integer()}"
        elif partition.is_given and partition.as_flag() is not False:
            if (choice := partition.choice("auto", "any", "none")) != "none":
                entry["partition"] = choice
        elif _is_partitioned(device, out):
            entry["partition"] = "auto"
        options = fields["extra_opts"]
        further: Table = {
            "label": "" if fields["label"].text() == "None" else fields["label"].text(),
            "options": options.texts() if options.is_list else options.text().split(),
            "wipe-filesystem": fields["overwrite"].flag(),
            "replaces": fields["replace_fs"].text(),
        }
        if not fields["cmd"].raw:
            further["format"] = fields.required("filesystem").text()
        elif (call := _mkfs_commands().as_entry(fields)) is None:
            commands.append((fields, device))
            continue
        else:
            options.ignore("cmd has the options")
            further |= call
        entry |= {key: value for key, value in further.items() if value}
        if entry["format"] == "swap":
            entry["mount"] = False  # Only a line under `mounts` turns it on.
        if lookup(out.provision, "filesystems", device):
            raise item.error("is for the same device as an earlier item; give each its partition")
        out.put(item, "filesystems", device, to=entry)
    if commands:
        _mkfs_commands().add_others(config["fs_setup"], commands, out)


def _mkfs_commands() -> ModuleType:
    return import_module(f"{__package__}.mkfs_commands")  # Few configs need it.


def mounts(config: Fields, out: Translation) -> None:
    defaults = [field.text() for field in config["mount_default_fields"].all_items()]
    lines: list[tuple[Value, list[str]]] = []
    for item in config["mounts"].items():
        given = [field.text() for field in item.all_items()] if item.is_list else []
        if not 0 < len(given) <= 6 or not given[0]:
            raise item.error("must be a list of fstab fields, such as [sdb, /srv]")
        line = [_unescaped(_field(given, n) or _field(defaults, n)) for n in range(4)]
        if line[1]:
            lines.append((item, line))
        else:  # Without a mount point, it cancels the earlier lines for its device.
            lines = [earlier for earlier in lines if earlier[1][0] != line[0]]
            if unasked := _UNASKED.get(line[0]):
                out.put(item, unasked, to=False)
    for item, (name, point, kind, options) in lines:
        if (source := _device(name, item, config, out, is_needed=False)) is None:
            continue
        if source == platform_disks.AZURE or _is_partitioned(source, out):
            source += "-part1"
        words = (options or "defaults,nofail").split(",")
        # A file server's client is often among the packages, which are installed later.
        is_optional = "nofail" in words or "nobootwait" in words or not source.startswith(_TAGS)
        entry: Table = {"optional": True} if is_optional else _optional(source, out)
        if kept := [word for word in words if _is_useful(word)]:
            entry["options"] = kept
        if kind == "swap":
            out.put(item, "swap", source, to=entry)
        else:
            entry |= {"device": source, "format": kind or "auto"}
            path = ("mounts", clean_path(f"/{point}"))
            if lookup(out.provision, *path) not in (None, entry):
                out.sources[path].ignore(f"the item at line {item.line} has the same mount point")
            out.put(item, *path, to=entry)


def _field(fields: list[str], number: int) -> str:
    return "".join(fields[number : number + 1]).strip()


def _unescaped(field: str) -> str:
    """Undo fstab's escapes for a space, a tab and a backslash. Two backslashes start a UNC path."""
    return re.sub(r"(?<!\\)\\(040|011|134)", lambda code: chr(int(code[1], 8)), field)


def _is_useful(option: str) -> bool:
    """A line that needs one of cloud-init's units, or Upstart, could never be mounted."""
    is_ordering = option.startswith("x-systemd.") and "=cloud-init" in option
    return option not in ("", "defaults", "nofail", "nobootwait", "sw") and not is_ordering


def swap(config: Fields, out: Translation) -> None:
    fields = config["swap"].fields("filename", "size", "maxsize")
    size = fields["size"]
    entry: Table = {"optional": True}
    if size.text() == "auto":
        entry["size-of-memory"], size = True, fields["maxsize"]
    elif size.text() in ("", "0"):
        config["swap"].note("has no size, so no swap file is made")
        return
    if match := re.fullmatch(r"([0-9]{1,18}) ?B?", size.text()):
        entry["size"] = f"{int(match[1]) // 1024}K"
    elif size.is_given:
        entry["size"] = size.text()
    out.put(config["swap"], "swap", fields["filename"].text() or "/swap.img", to=entry)


def _device(
    name: str, place: Value, config: Fields, out: Translation, is_needed: bool = True
) -> str | None:
    """The path for an alias, a short name or NAME.PARTITION. None for one that we cannot know."""
    aliases = {key: value.text() for key, value in config["device_aliases"].entries().items()}
    base, _, number = name.rpartition(".")
    if not number.isdigit() or name.startswith(_TAGS[1:]) or "/" in base.removeprefix("/dev/"):
        base, number = name, ""
    path = aliases.get(base, base)
    if re.fullmatch(platform_disks.NAME, path):
        if not (path := platform_disks.path_of(path, place, out) or ""):
            return None
    elif re.fullmatch(_KERNEL_NAME, path):
        path = f"/dev/{path}"
    elif not path.startswith("/dev/"):
        if is_needed:
            raise place.error("must name a device, such as /dev/sdb, or one of `device_aliases`")
        return name
    return clean_path(path) + (f"-part{number}" if number not in ("", "0") else "")


def _optional(device: str, out: Translation) -> Table:
    """Many sizes of machine have no scratch disk, and a vendor's data serves all sizes."""
    may_be_absent = device.startswith(platform_disks.AZURE) or out.context.origin.is_vendor_data
    return {"optional": True} if may_be_absent else {}


def _is_partitioned(device: str, out: Translation) -> bool:
    return bool(lookup(out.provision, "disks", device, "partitions"))


KEYS = {
    growth: "growpart resize_rootfs",
    disk_setup: "disk_setup device_aliases",
    fs_setup: "fs_setup",
    mounts: "mounts mount_default_fields",
    swap: "swap",
}
