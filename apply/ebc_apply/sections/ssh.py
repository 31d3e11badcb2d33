"""`provision.ssh`: the SSH server's configuration, and the host keys that the settings give."""

import posixpath
import re
from collections.abc import Sequence

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.planning.planner import Planner
from ebc_apply.sections import host_keys
from ebc_apply.tree.view import Item, Tree
from ebc_core import state
from ebc_core.logins import keys, sshd_config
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
_OUR_BLOCK = f"(?s){_BEGIN}.*?{_END}"
TAKES_BACK = True
WATCHES = (sshd_config.FOLDER,)


def plan(settings: Settings, files: HostFiles) -> None:
    planner, tree = files.planner, files.planner.tree
    if (ssh := settings.provision.ssh) is None:
        had_drop_in = tree.read(_DROP_IN)
        files.keep(place("ssh"), _DROP_IN, None)
        if had_drop_in and not tree.read(_DROP_IN):
            _configure([], files)
        return
    for kind, key in ssh.host_keys.items():
        _given_key(kind, key, planner)
    is_due = ssh.delete_host_keys and planner.accounts.once.is_due(_DELETING_HOST_KEYS)
    if is_due and not host_key_owner.is_this_machine():
        for path in host_keys.on_disk(tree):
            if not planner.gives_contents(path):
                tree.put(path, None)
    lines = _key_directives(ssh)
    is_silent = not lines and not isinstance(ssh.password_login, bool)
    has_our_lines = tree.read(_DROP_IN) or _BEGIN in (tree.read(sshd_config.MAIN) or "")
    if not (files.origin == state.ACCESS and is_silent and has_our_lines):
        # Safe mode leaves the lines that the delivered settings gave.
        _configure([*lines, *_password_directives(settings, ssh, tree)], files)


def activate(changed: Sequence[str]) -> None:
    if any(path.startswith(f"{sshd_config.FOLDER}/ssh_host_") for path in changed):
        try:
            host_keys.generate_missing()  # sshd may be running already.
        except Failure as failure:
            log.warn(str(failure))
    systemd.queue_if_up("try-reload-or-restart", "ssh.service", "sshd.service")


def _key_directives(ssh: Ssh) -> list[str]:
    """Return the lines for sshd_config that name the host keys.

    The HostKey lines are also what tells later boots which types to generate.
    """
    kinds = dict.fromkeys([*ssh.host_keys, *(ssh.host_key_types or ())])
    lines = [f"HostKey {host_keys.path_of(kind)}" for kind in kinds]
    for kind, key in ssh.host_keys.items():
        if key.certificate:
            lines.append(f"HostCertificate {host_keys.path_of(kind)}-cert.pub")
    return lines


def _password_directives(settings: Settings, ssh: Ssh, tree: Tree) -> list[str]:
    if ssh.password_login is None:
        return []
    if ssh.password_login is True:
        return ["PasswordAuthentication yes"]
    sshd, asked = sshd_config.SshdConfig(tree), set[str]()
    if ssh.password_login == "if-asked":
        asked = _turned_on_by_files(settings, tree)
        asked |= {"passwordauthentication"} if sshd.requires("password") else set()
    if sshd.requires("keyboard-interactive"):  # A second factor, without which nobody gets in.
        asked.add("kbdinteractiveauthentication")
    keywords = ("PasswordAuthentication", "KbdInteractiveAuthentication")
    return [f"{each} no" for each in keywords if each.lower() not in asked]


def _turned_on_by_files(settings: Settings, tree: Tree) -> set[str]:
    """Return the keywords that the settings' own files for sshd set to yes."""
    texts = []
    for path, file in settings.provision.files.items():
        if path.startswith(sshd_config.MAIN):
            texts += [part for part in (file.contents, *file.append) if isinstance(part, str)]
            texts += [tree.read(path) or ""] if file.contents is not None else []
    found = sshd_config.directives("\n".join(texts))
    return {keyword for keyword, arguments in found if "".join(arguments).lower() == "yes"}


def _given_key(kind: str, key: HostKey, planner: Planner) -> None:
    where, path = place("ssh", "host-keys", kind), host_keys.path_of(kind)
    private, public = _tidy(key.private), key.public
    if not public or tools.find("ssh-keygen"):
        try:
            derived = tools.run("ssh-keygen", "-y", "-P", "", "-f", "/dev/stdin", stdin=private)
        except Failure as failure:
            raise Failure(f"{where}: cannot read the private key: {failure}") from None
        if public and keys.data_of(public) != keys.data_of(derived):
            log.warn(f"{where}.public is left out, since it is not that of the private key")
            public = None
        public = public or derived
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


def _configure(lines: list[str], files: HostFiles) -> None:
    """Put our lines in a drop-in, and at the top of the main file those that would lose there."""
    tree = files.planner.tree
    path = tree.resolve(sshd_config.MAIN, follow=True)
    item, present = tree.get(path), tree.read(path) or ""
    theirs = re.sub(_OUR_BLOCK, "", present, count=1)
    uses_drop_in = item is None or _reads_drop_ins_first(theirs)
    files.keep(place("ssh"), _DROP_IN, _text(lines) if lines and uses_drop_in else None)
    if uses_drop_in:
        sshd = sshd_config.SshdConfig(_WithoutOurBlock(tree))
        switches = (line.split() for line in lines if not line.startswith("Host"))
        lines = [f"{key} {value}" for key, value in switches if sshd.first(key, value) != value]
    if lines and item is None:
        log.warn(f"a file in {posixpath.dirname(_DROP_IN)} overrides `{lines[0]}`; remove its line")
    wanted = f"{_BEGIN}{_text(lines)}{_END}{theirs}" if lines else theirs
    if item and wanted != present:
        tree.put(path, item._replace(content=(wanted.encode(errors="surrogateescape"),)))


def _text(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


class _WithoutOurBlock:
    """A tree's files, without our lines at the top of sshd_config."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def read(self, path: str) -> str | None:
        text = self._tree.read(path)
        return text and re.sub(_OUR_BLOCK, "", text, count=1)

    def names(self, folder: str) -> list[str]:
        is_ours = posixpath.normpath(folder) == posixpath.dirname(_DROP_IN)
        return sorted({*self._tree.names(folder), *[posixpath.basename(_DROP_IN)] * is_ours})


def _reads_drop_ins_first(main: str) -> bool:
    for keyword, arguments in sshd_config.directives(main):
        if keyword in ("match", "passwordauthentication"):
            break
        if keyword == "include" and any(a.endswith("sshd_config.d/*.conf") for a in arguments):
            return True
    return False
