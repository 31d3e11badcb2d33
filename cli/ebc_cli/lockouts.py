"""Settings that are valid, and would still lock people out or give a secret away."""

import itertools
import posixpath
import re
from collections.abc import Iterator

from ebc_cli import masking, url_check
from ebc_core.logins import sudoers
from ebc_core.logins.hashes import is_usable
from ebc_core.logins.keys import holds_private_key, key_fault
from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.sections.files import File
from ebc_core.settings import by_name
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, clean_path

_ACCOUNTS = ("users.*", "default-user")
_MOST = 100
_KEY_FILE = r"/authorized_keys2?$"


def find(settings: Table, provision: Provision) -> Iterator[InvalidSetting]:
    """Yield a warning for each risk. It names its key, so that the line can be found."""
    doubts = itertools.chain(
        _of_accounts(settings), _of_files(provision), url_check.unprotected(provision)
    )
    for path, predicate in itertools.islice(doubts, _MOST):
        yield invalid(f"{place(*path)} {predicate}", path)


def after_a_failure(provision: Provision) -> str | None:
    """Return a warning if the settings give logins, and safe mode would take none of them."""
    users = [x for x in (*provision.users.values(), provision.default_user) if x and x.should_exist]
    keys = (key for user in users for key in user.ssh_authorized_keys)
    if any(user.ssh_import_ids for user in users) or not all(map(key_fault, keys)):
        return None
    has_password = any(is_usable(x.password_hash or "") and not x.lock_password for x in users)
    files = (path for path, file in provision.files.items() if file.should_exist)
    if not (has_password or any(re.search(_KEY_FILE, path) for path in files)):
        return None
    return (
        "if the boot fails, nobody can log in unless the platform or the image has a key: safe "
        "mode takes no password, and no key from a file; give a user an SSH key"
    )


def _of_accounts(settings: Table) -> Iterator[tuple[KeyPath, str]]:
    def given(field: str) -> Iterator[tuple[KeyPath, str]]:
        for key, value in by_name.find(settings, *(f"{each}.{field}" for each in _ACCOUNTS)):
            path: KeyPath = key[1:]
            if isinstance(value, dict):
                for name, item in value.items():
                    yield (*path, name), name if item is True else item
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    yield (*path, index), item
            elif isinstance(value, str):
                yield path, value

    for path, key in given("ssh-authorized-keys"):
        if fault := _key_fault(key):
            yield path, fault
    for path, rule in given("sudo"):
        if sudoers.first_bad_line(f"someone {rule}\n"):
            yield path, "is not a rule that sudo takes; write it like ALL=(ALL) NOPASSWD: ALL"


def _key_fault(line: str) -> str | None:
    return key_fault(line) if line.strip()[:1] not in ("", "#") else None


def _of_files(provision: Provision) -> Iterator[tuple[KeyPath, str]]:
    modes = {clean_path(path): each.bits() for path, each in provision.directories.items()}
    closed = ("/root/", *(f"{path}/" for path, mode in modes.items() if mode and not mode & 0o001))
    for given, file in provision.files.items():
        if not file.should_exist:
            continue
        path, mode = clean_path(given), file.bits()
        parts = (file.contents, *file.append)
        text = "".join(part for part in parts if isinstance(part, str))
        found: list[str] = []
        if path == "/etc/sudoers" or posixpath.dirname(path) == "/etc/sudoers.d":
            found += _of_sudoers(path, file, text)
        elif re.search(_KEY_FILE, path):
            found += _of_authorized_keys(file, text)
        has_secret = any(not isinstance(x, str) and x.is_secret() for x in parts if x)
        is_closed = has_secret or holds_private_key([text.encode(errors="replace")])
        is_open = bool(file.contents) and not is_closed if mode is None else mode & 0o004
        reason = "holds a secret" if has_secret else masking.why_secret(path, text)
        if is_open and reason and not path.startswith(closed):
            found.append(f"{reason}, and every user can read it; give it the mode 0600")
        yield from ((("files", given), predicate) for predicate in found)


def _of_sudoers(path: str, file: File, text: str) -> Iterator[str]:
    mode = file.bits() or 0
    if sudoers.is_passed_over(posixpath.basename(path)):
        yield "is ignored by sudo, since its name has a dot or ends in ~; rename it"
    if file.user not in (None, "root", 0):
        yield "is ignored by sudo, since root does not own it; leave out the owner"
    if mode & 0o002 or (mode & 0o020 and file.group not in (None, "root", 0)):
        yield "is ignored by sudo, since others than root can write to it; give it the mode 0440"
    if not file.template and (line := sudoers.first_bad_line(text)):
        yield f"has a line that sudo would reject: number {line} of its text"


def _of_authorized_keys(file: File, text: str) -> Iterator[str]:
    if (file.bits() or 0) & 0o002:
        yield "is ignored by sshd, since every user can write to it; give it the mode 0600"
    for number, line in enumerate(text.split("\n"), 1):
        if not file.template and (fault := _key_fault(line)):
            yield f"has a line, number {number} of its text, that {fault}"
