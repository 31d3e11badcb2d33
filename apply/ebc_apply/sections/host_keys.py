"""Generating the SSH host keys that are missing, and naming those that are there."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.logins import keys
from ebc_core.logins.sshd_config import FOLDER, SshdConfig
from ebc_core.runtime import files, log, node, selinux, tools
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import lookup
from ebc_core.state import host_key_owner

_TYPES = ("ed25519", "ecdsa", "rsa")
_NAME = r"ssh_host_\w*key(\.pub|-cert\.pub)?"


def path_of(kind: str) -> str:
    return f"{FOLDER}/ssh_host_{kind}_key"


def in_use(tree: Tree) -> list[str]:
    """Return the private keys that sshd will look for."""
    return list(dict.fromkeys(SshdConfig(tree).all("HostKey"))) or list(map(path_of, _TYPES))


def on_disk(tree: Tree) -> list[str]:
    """Return the resolved paths of the host keys, with their public halves and certificates."""
    paths = [f"{FOLDER}/{name}" for name in tree.names(FOLDER) if re.fullmatch(_NAME, name)]
    paths += [path + end for path in _renewable(Tree()) for end in ("", ".pub", "-cert.pub")]
    return [path for path in dict.fromkeys(map(tree.resolve, paths)) if tree.get(path)]


def _renewable(tree: Tree) -> list[str]:
    """Return the keys in use that we may make. One outside /etc may be on a disk that is kept."""
    return [path for path in in_use(tree) if path.startswith("/etc/") and not path.endswith(".pub")]


def claim_those_to_come() -> None:
    """Record that the host keys made from now on are this machine's, if the disk has none yet."""
    if not on_disk(Tree()):
        host_key_owner.claim()


def generate_missing() -> None:
    """Make the host keys that sshd lacks.

    Never under --root, since an image's clones would share them.
    """
    if not node.is_live():
        log.info("host keys are not made under --root; each machine makes its own when it boots")
        return
    if not (os.path.isdir(FOLDER) and tools.find("ssh-keygen")):
        return
    with suppress(OSError):  # A full state folder must not keep sshd from starting.
        claim_those_to_come()
    made = []
    with files.lock(FOLDER), log.if_slow("making the SSH host keys"):
        for path in missing(Tree()):
            named = (kind for kind in _TYPES if kind in os.path.basename(path))
            _generate(next(named, _TYPES[0]), path)
            made += [path, f"{path}.pub"]
    selinux.relabel(made)


def missing(tree: Tree) -> list[str]:
    """Return the host keys that sshd lacks, and that we are to make.

    On a machine that cloud-init has set up, no HostKey lines say which types the settings want.
    """
    paths = _renewable(tree)
    absent = [path for path in paths if not tree.read(path)]
    if absent and absent != paths and not SshdConfig(tree).all("HostKey"):
        with suppress(Failure):
            ssh = lookup(state.read_settings(), "provision", "ssh")
            if kinds := [*(lookup(ssh, "host-keys") or ()), *(lookup(ssh, "host-key-types") or ())]:
                return [path for path in absent if path in map(path_of, kinds)]
    return absent


def _generate(kind: str, path: str) -> None:
    """Make one pair of keys.

    The private key comes last, so that a power cut leaves a whole pair or a missing key.
    """
    draft = f"{FOLDER}/.new-{kind}-key"
    for suffix in (".pub", ""):
        files.remove(draft + suffix)
    tools.run("ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "", "-f", draft)
    for suffix, mode in ((".pub", 0o644), ("", 0o600)):
        with open(draft + suffix, "rb") as file:
            files.write(path + suffix, file.read(), mode)
        files.remove(draft + suffix)


def fingerprints(tree: Tree) -> Iterator[str]:
    """Yield each key's fingerprint, as ssh shows it at a first connection, and its type."""
    for path in in_use(tree):
        if (key := keys.parse(tree.read(f"{path}.pub") or "")) and key.fingerprint():
            yield f"{key.fingerprint()} {key.kind}"
