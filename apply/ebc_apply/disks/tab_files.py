"""Our lines in /etc/fstab and /etc/crypttab, which others write too."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ebc_core.sections.storage_model import is_device
from ebc_core.state.expected_mounts import AWAITED

FSTAB, CRYPTTAB = "/etc/fstab", "/etc/crypttab"
OURS = "x-early-boot-config"
# A scratch disk that comes back empty never shows its UUID. If it is only late, we mount it.
_SHORT_WAIT = "x-systemd.device-timeout=5s"
_CHECKED_AT_BOOT = ("ext2", "ext3", "ext4")
# With or without "fuse.": all that systemd starts after the network, and the clouds' own.
_NETWORK_FORMATS = """
    afs ceph cifs davfs gfs gfs2 glusterfs lustre ncp ncpfs nfs nfs4 ocfs2 orangefs pvfs2 smb3 smbfs
    sshfs aznfs blobfuse2 efs gcsfuse mount-s3 rclone s3fs
"""
# A mount with one of these may follow a service. Before local-fs.target, that would be a cycle.
_AFTER_A_UNIT = {"x-systemd.after", "x-systemd.requires"}


class Line(NamedTuple):
    subject: str  # A mount point, a swap area or a volume. A file has one line for each.
    text: str  # Empty if the line is to go.


def fstab_line(
    source: str,
    point: str,
    kind: str,
    options: Sequence[str],
    is_awaited: bool,
    is_scratch: bool = False,
    earlier: Sequence[Line] = (),
) -> Line:
    """Return a mount's line for /etc/fstab, with nofail.

    With nofail a boot goes on without the mount, and would not even wait for it. `is_awaited` has
    services start after it nevertheless, until systemd gives up on its device. `earlier` has the
    mounts that this one may lie in or, as a bind mount, show.
    """
    words = [word for option in options for word in option.split(",") if word]
    added = ["nofail", *[_SHORT_WAIT] * (is_scratch and is_device(source))]
    given = {word.partition("=")[0] for word in words}
    places = [f"{_escaped(each)}/" for each in (point, source)]
    outer = [x for x in earlier if x.text and any(p.startswith(f"{x.subject}/") for p in places)]
    inherited = {word.partition("=")[0] for x in outer for word in x.text.split()[3].split(",")}
    if kind.removeprefix("fuse.") in _NETWORK_FORMATS.split() or "_netdev" in given | inherited:
        added += ["_netdev", "x-systemd.mount-timeout=30s"]
    elif is_awaited and not given & {"noauto", "x-systemd.automount"}:
        added += [] if _AFTER_A_UNIT & (given | inherited) else [AWAITED]
    words += [word for word in added if word.partition("=")[0] not in given]
    check = "2" if kind in _CHECKED_AT_BOOT else "0"
    fields = [source, point, kind, ",".join([*words, OURS]), "0", check]
    fields = list(map(_escaped, fields))
    return Line(_fstab_subject(fields), " ".join(fields))


def without_swap(source: str) -> Line:
    return Line(f"swap {_escaped(source)}", "")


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
        if old != wanted[subject] and OURS not in old:
            result.append(f"# Replaced by early-boot-config: {old}")
        if subject not in placed and wanted[subject]:
            result.append(wanted[subject])
        placed.add(subject)
    result += [line for subject, line in wanted.items() if line and subject not in placed]
    return "".join(f"{line}\n" for line in result)


def _fstab_subject(fields: Sequence[str]) -> str:
    if len(fields) < 2 or fields[2:3] == ["swap"]:
        return f"swap {fields[0]}"
    return fields[1].rstrip("/")


def _escaped(field: str) -> str:
    return re.sub(r"[ \t\\]", lambda match: f"\\{ord(match[0]):03o}", field)
