"""The `cmd` of an item in `fs_setup`."""

import re
import shlex
from contextlib import suppress

from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.cloud_config.modules import Module, each_of, words
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value

_MKFS = r"(?:/\S*/)?(?:mkfs(?:\.| -t | --type[ =])(ext[234]|xfs|btrfs|vfat)|mk(swap))( .*)"
_PLACEHOLDER = r"%\((label|filesystem|device)\)s|%(%)"


def as_entry(fields: Fields) -> Table | None:
    """Return the format, label and options of a plain call of mkfs, or None for another command."""
    text, given = _filled(fields, "\0").strip(), fields["device"].text()
    if (found := re.fullmatch(_MKFS, text)) and not re.search(r"[;&|<>$`*]| -U|uuid", text):
        with suppress(ValueError):  # A quote that is left open.
            options = shlex.split(found[3])
            options.remove("\0" if "\0" in options else given)
            kind, label = found[1] or found[2], ""
            if (flag := "-n" if kind == "vfat" else "-L") in options[:-1]:
                at = options.index(flag)
                label, options[at : at + 2] = options[at + 1], []
            force = "-F" if kind.startswith("ext") else "-f" * (kind != "vfat")  # It is not needed.
            return {"format": kind, "label": label, "options": [x for x in options if x != force]}
    return None


def add_others(source: Value, commands: list[tuple[Fields, str]], out: Translation) -> None:
    """Run each command on its device after the disks phase, but only if the device is blank."""
    lines = each_of([*(_guarded(*each) for each in commands), "mount -a"])
    Module("fs-setup", source, out).script(*lines)


def _guarded(fields: Fields, device: str) -> str:
    if fields["partition"].text() in ("auto", "any"):
        raise fields["partition"].error("must be a number or none, since cmd is no plain mkfs")
    if fields["overwrite"].flag():
        fields["overwrite"].ignore("a cmd that is no plain mkfs runs only on a blank device")
    disk, number = re.findall(r"(?s)^(.*?)(?:-part([0-9]+))?\Z", device)[0]
    lines = [f"device=$(readlink -e {words(disk)}) || exit"]
    if number:
        lines.append(
            f"case $device in *[0-9]) device=${{device}}p ;; esac; device=${{device}}{number}"
        )
    lines.append('found=$(wipefs --noheadings --output TYPE "$device") || exit')
    if kind := fields["filesystem"].text():
        lines.append(f'printf %s "$found" | grep -qFx -e {words(kind)} && exit')
    code = int(bool(kind))  # Without a kind, what is there may be this command's own work.
    lines.append(f'[ -z "$found" ] || {{ echo "$device is not blank, and stays"; exit {code}; }}')
    return "\n".join([*lines, _filled(fields, "${device}")])


def _filled(fields: Fields, device: str) -> str:
    given = fields["cmd"]
    facts = {name: fields[name].text() for name in ("label", "filesystem")} | {"device": device}
    text = " ".join(given.texts())
    return re.sub(_PLACEHOLDER, lambda found: found[2] or facts[found[1]], text)
