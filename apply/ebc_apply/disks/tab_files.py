"""Our lines in /etc/fstab and /etc/crypttab, which others write too."""

import re
from collections.abc import Sequence
from typing import NamedTuple

FSTAB, CRYPTTAB = "/etc/fstab", "/etc/crypttab"
_OURS = "x-early-boot-config"
_NETWORK_FORMATS = ("nfs", "nfs4", "cifs", "smb3", "ceph", "glusterfs", "efs", "fuse.sshfs")


class Line(NamedTuple):
    subject: str  # A mount point, a swap area or a volume. A file has one line for each.
    text: str


def fstab_line(
    source: str, point: str, kind: str, options: Sequence[str], wait: int | None, check: bool
) -> Line:
    """With nofail a boot goes on without the mount, and would not even wait for it.

    `wait` has services start after it nevertheless, for that many seconds at most.
    """
    words = [word for option in options for word in option.split(",") if word]
    added = ["nofail", f"x-systemd.device-timeout={wait or 30}s"]
    if kind in _NETWORK_FORMATS or "_netdev" in words:
        added = ["nofail", "_netdev", "x-systemd.mount-timeout=30s"]
    elif wait and kind != "swap" and "noauto" not in words and "x-systemd.automount" not in words:
        added.append("x-systemd.before=local-fs.target")
    if not source.startswith(("/dev/", "LABEL=", "UUID=", "PART")):
        added = [word for word in added if "device-timeout" not in word]
    given = {word.partition("=")[0] for word in words}
    words += [word for word in added if word.partition("=")[0] not in given]
    fields = [source, point, kind, ",".join([*words, _OURS]), "0", "2" if check else "0"]
    fields = list(map(_escaped, fields))
    return Line(_fstab_subject(fields), " ".join(fields))


def crypttab_line(name: str, source: str, key: str, options: Sequence[str]) -> Line:
    return Line(name, f"{name} {source} {key} {','.join(options)}")


def with_lines(path: str, text: str, lines: Sequence[Line]) -> str:
    """A line of ours replaces the one for its subject. Another's is kept as a comment."""
    wanted = dict(lines)
    placed, result = set(), []
    for old in text.removesuffix("\n").split("\n") if text else ():
        fields = old.split()
        subject = fields and (fields[0] if path == CRYPTTAB else _fstab_subject(fields))
        if not subject or fields[0].startswith("#") or subject not in wanted:
            result.append(old)
            continue
        if old != wanted[subject] and _OURS not in old:
            result.append(f"# Replaced by early-boot-config: {old}")
        if subject not in placed:
            result.append(wanted[subject])
        placed.add(subject)
    result += [line for subject, line in wanted.items() if subject not in placed]
    return "".join(f"{line}\n" for line in result)


def _fstab_subject(fields: Sequence[str]) -> str:
    if len(fields) < 2 or fields[2:3] == ["swap"]:
        return f"swap {fields[0]}"
    return fields[1].rstrip("/")


def _escaped(field: str) -> str:
    return re.sub(r"[ \t\\]", lambda match: f"\\{ord(match[0]):03o}", field)
