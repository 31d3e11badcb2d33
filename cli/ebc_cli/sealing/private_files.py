"""The files with secrets, sudo rules or a network that the user data wrote."""

import hashlib
import os
import re
import stat
from collections.abc import Collection, Iterator

from ebc_cli import masking
from ebc_cli.sealing.removal import Removal, of_lines, of_paths, resolved
from ebc_cli.sealing.sources import Sources, with_content
from ebc_core import state
from ebc_core.logins import sudoers
from ebc_core.runtime import node
from ebc_core.runtime.plain_files import lines
from ebc_core.settings.tree import lookup

_MOUNT_SECRETS = "/etc/early-boot-config/mount-secrets"
# Only root may read these, but not because they hold a secret. Logins are looked at one by one.
_NO_SECRET = (
    r".*/authorized_keys2?|/etc/(g?shadow|sudoers|crontab|cron\.\w+/.+|audit/.+|security/.+)"
    r"|/etc/ssh/sshd?_config(\.d/.+)?|/etc/early-boot-config/(identities/.+|allowed-signers)"
)
# Anyone may read these, but they are one machine's all the same.
_KINDS = {
    "sudo": r"/etc/sudoers\.d/.+",
    "network file": r"/etc/(netplan|network/interfaces\.d|systemd/network)/.+"
    r"|/etc/sysconfig/network-scripts/.+",
}
_LARGEST_TEXT = 1 << 20


def sort(sources: Sources, kept_users: Collection[str]) -> tuple[list[Removal], list[str]]:
    """Return the files to remove, and the paths of the private ones with other content too."""
    removals, others = list(_of_mounts()), []
    for path, is_whole in _written(sources).items():
        real = node.path(path, follow=False)
        if not os.path.isfile(real) or os.path.islink(real) or re.fullmatch(_NO_SECRET, path):
            continue
        written = sources.record.paths.get(path)
        kind = next((kind for kind, paths in _KINDS.items() if re.fullmatch(paths, path)), None)
        with open(real, "rb") as file:
            text = file.read(_LARGEST_TEXT).decode(errors="replace")
            is_secret = masking.why_secret(path, text) or (written and written.is_secret)
            is_private = is_secret or not os.fstat(file.fileno()).st_mode & stat.S_IROTH
            if not (is_private or kind):
                continue
            file.seek(0)
            is_edited = written and not written.has_digest(
                hashlib.file_digest(file, "sha256").hexdigest()
            )
        is_kept = kind == "sudo" and any(sudoers.is_only_for(name, text) for name in kept_users)
        if is_kept or path in sources.image_files:
            continue
        if written:  # The system may need a file that was there before.
            is_unneeded = written.is_new or (is_whole and (is_secret or kind == "sudo"))
            is_given = not is_edited and bool(is_unneeded)
        else:  # cloud-init and our first release keep no record of what they have written.
            given = (lookup(x, "provision", "files", path, "contents") for x in sources.tables)
            is_given = is_whole and bool(is_secret or text in given)
        if is_given:
            removals += of_paths(kind or "private file", path)
        elif is_private:
            others.append(path)
    return removals, others


def _written(sources: Sources) -> dict[str, bool]:
    """Return each path that was given content, and whether that was all of its content."""
    found = {
        path: True
        for path, each in sources.record.paths.items()
        if each.is_new
        and each.origin == state.SETTINGS
        and any(key[:2] == ["provision", "files"] for key in each.keys)
    }
    for gift in sources.gifts:
        if gift.kind in ("file", "appended text"):
            found[resolved(gift.path)] = gift.kind == "file"
    for table in reversed(sources.tables):
        found |= with_content(table)
    return found


def _of_mounts() -> Iterator[Removal]:
    """Remove the shares' passwords, with the lines that are of no use without them."""
    secret = (
        rf"{_MOUNT_SECRETS}/|://[^\s/]*:[^\s/]*@|[ ,](pass|passwd|password2?|secret|token)=[^,]"
    )
    ours = (line for line in lines("/etc/fstab") if "x-early-boot-config" in line)
    yield from of_lines("mount", "/etc/fstab", [x for x in ours if re.search(secret, x)])
    yield from of_paths("private file", _MOUNT_SECRETS)
