"""Keeping the disks phase's lines in /etc/fstab and /etc/crypttab when an entry replaces one."""

import re

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.tree import content
from ebc_apply.tree.view import Tree
from ebc_core.schema.settings import Settings


def plan(settings: Settings, files: HostFiles) -> None:
    """Add our lines to the planned files. Without them, the next boot would mount nothing."""
    provision, tree = settings.provision, files.planner.tree
    if provision.filesystems or provision.mounts or provision.swap:
        _keep("/etc/fstab", r".*,x-early-boot-config\s", tree)
    if volumes := provision.luks:
        _keep("/etc/crypttab", rf"({'|'.join(map(re.escape, volumes))})\s", tree)


def _keep(name: str, pattern: str, tree: Tree) -> None:
    path = tree.resolve(name, follow=True)
    old, new = tree.on_disk(path), tree.planned.get(path)
    if not (old and new and new.kind == "file") or new.inode:  # With an inode, the file is kept.
        return
    before, given = (
        content.whole(item.content).decode(errors="surrogateescape").splitlines()
        for item in (old, new)
    )
    ours = {_subject(name, line): line for line in before if re.match(pattern, line)}
    if ours:
        lines = [line for line in given if _subject(name, line) not in ours] + [*ours.values()]
        text = "".join(f"{line}\n" for line in lines)
        tree.put(path, new._replace(content=(text.encode(errors="surrogateescape"),)))


def _subject(name: str, line: str) -> str:
    """Return what a line is about: its mount point, or else its swap area or volume."""
    first, second, *_ = *line.split(), "", ""
    is_mount = name == "/etc/fstab" and second.startswith("/") and not first.startswith("#")
    return second.rstrip("/") if is_mount else first
