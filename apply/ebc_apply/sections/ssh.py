"""`provision.ssh`: the SSH server's configuration, and the host keys that the settings give."""

import re
from collections.abc import Sequence

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.planning.planner import Planner
from ebc_apply.sections import host_keys
from ebc_apply.tree.view import Item
from ebc_core import state
from ebc_core.logins import sshd_config
from ebc_core.runtime import log, systemd, tools
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import place
from ebc_core.schema.settings import Settings
from ebc_core.sections.ssh import HostKey, Ssh
from ebc_core.state import host_key_owner

# sshd takes the first value that it reads, so this sorts before the image's own drop-ins.
_DROP_IN = f"{sshd_config.MAIN}.d/00-early-boot-config.conf"
_DELETING_HOST_KEYS = "delete-host-keys"  # Its name among the steps that are taken once.
_BEGIN, _END = "# Set by early-boot-config:\n", "# End of early-boot-config's lines.\n"
TAKES_BACK = True
WATCHES = (sshd_config.FOLDER,)


def plan(settings: Settings, files: HostFiles) -> None:
    if (ssh := settings.provision.ssh) is None:
        files.keep(place("ssh"), _DROP_IN, None)
        return
    planner, tree = files.planner, files.planner.tree
    for kind, key in ssh.host_keys.items():
        _given_key(kind, key, planner)
    is_due = ssh.delete_host_keys and planner.accounts.once.is_due(_DELETING_HOST_KEYS)
    if is_due and not host_key_owner.is_this_machine():
        for path in host_keys.on_disk(tree):
            if not planner.gives_contents(path):
                tree.put(path, None)
    text = "".join(f"{line}\n" for line in _directives(ssh))
    if text or files.origin != state.ACCESS:
        _configure(text, files)
    else:  # Safe mode leaves the lines that the delivered settings gave.
        files.keep(place("ssh"), _DROP_IN, None)


def activate(changed: Sequence[str]) -> None:
    if any(path.startswith(f"{sshd_config.FOLDER}/ssh_host_") for path in changed):
        try:
            host_keys.generate_missing()  # sshd may be running already.
        except Failure as failure:
            log.warn(str(failure))
    systemd.queue_if_up("try-reload-or-restart", "ssh.service", "sshd.service")


def _directives(ssh: Ssh) -> list[str]:
    """Return the lines for sshd_config.

    The HostKey lines are also what tells later boots which types to generate.
    """
    kinds = dict.fromkeys([*ssh.host_keys, *(ssh.host_key_types or ())])
    lines = [f"HostKey {host_keys.path_of(kind)}" for kind in kinds]
    for kind, key in ssh.host_keys.items():
        if key.certificate:
            lines.append(f"HostCertificate {host_keys.path_of(kind)}-cert.pub")
    if ssh.password_login is not None:
        lines.append(f"PasswordAuthentication {'yes' if ssh.password_login else 'no'}")
    return lines


def _given_key(kind: str, key: HostKey, planner: Planner) -> None:
    where, path = place("ssh", "host-keys", kind), host_keys.path_of(kind)
    private, public = _tidy(key.private), key.public
    if not public:
        try:
            public = tools.run("ssh-keygen", "-y", "-P", "", "-f", "/dev/stdin", stdin=private)
        except Failure as failure:
            raise Failure(f"{where}: cannot read the private key: {failure}") from None
    if kind not in public.strip().partition(" ")[0]:
        raise Failure(f"{where} is not a key of the type {kind}; give it under its own type")
    for suffix, text in (("", private), (".pub", public), ("-cert.pub", key.certificate)):
        if text:
            item = Item("file", 0o644 if suffix else 0o600, content=(_tidy(text).encode(),))
            planner.setting(where, path + suffix, item)


def _tidy(text: str) -> str:
    """Return a private key as OpenSSH takes it: not indented, without CRLF, and with a last line
    break.
    """
    return "".join(f"{line.strip()}\n" for line in text.strip().splitlines())


def _configure(text: str, files: HostFiles) -> None:
    """Put our lines in a drop-in if sshd would obey one, or else at the top of the main file."""
    tree = files.planner.tree
    path = tree.resolve(sshd_config.MAIN, follow=True)
    item, present = tree.get(path), tree.read(path) or ""
    theirs = re.sub(f"(?s){_BEGIN}.*?{_END}", "", present, count=1)
    uses_drop_in = item is None or _reads_drop_ins_first(theirs)
    files.keep(place("ssh"), _DROP_IN, text if text and uses_drop_in else None)
    wanted = f"{_BEGIN}{text}{_END}{theirs}" if text and not uses_drop_in else theirs
    if item and wanted != present:
        tree.put(path, item._replace(content=(wanted.encode(errors="surrogateescape"),)))


def _reads_drop_ins_first(main: str) -> bool:
    for keyword, arguments in sshd_config.directives(main):
        if keyword in ("match", "passwordauthentication"):
            break
        if keyword == "include" and any(a.endswith("sshd_config.d/*.conf") for a in arguments):
            return True
    return False
