"""Reading the SSH server's configuration, as far as it holds for every connection."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator

from ebc_core.logins.files import Files

FOLDER = "/etc/ssh"
MAIN = f"{FOLDER}/sshd_config"
_VENDORS = "/usr/etc/ssh/sshd_config"
_DEEPEST_INCLUDE = 4
_ALIASES = {"challengeresponseauthentication": "kbdinteractiveauthentication"}
_USUAL_KEY_FILES = [".ssh/authorized_keys", ".ssh/authorized_keys2"]


def directives(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each keyword in lower case, with its arguments."""
    for keyword, rest in re.findall(r"(?m)^[ \t]*(\w+)[ \t=]+([^#\n]*)", text):
        yield (
            _ALIASES.get(keyword.lower(), keyword.lower()),
            [word.strip('"') for word in rest.split()],
        )


class SshdConfig:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._values: dict[str, list[str]] = {}
        self._anywhere: dict[str, list[str]] = {}  # Also in Match blocks.
        text = files.read(MAIN)
        text = files.read(_VENDORS) if text is None else text
        self.exists = text is not None
        self._read(text or "", _DEEPEST_INCLUDE, in_match=False)

    def all(self, keyword: str) -> list[str]:
        return self._values.get(keyword.lower(), [])

    def first(self, keyword: str, default: str) -> str:
        """Return a keyword's first value. For most keywords, that is the one that sshd takes."""
        return next(iter(self.all(keyword)), default).lower()

    def key_files(self, name: str, uid: str, home: str, for_anyone: bool = False) -> list[str]:
        """Return where sshd looks for a user's keys.

        With `for_anyone`, add the usual files, and those that only a Match block names.
        """
        own = self.all("AuthorizedKeysFile") or _USUAL_KEY_FILES
        anywhere = [*_USUAL_KEY_FILES, *self._anywhere.get("authorizedkeysfile", ())]
        patterns = anywhere if for_anyone else own
        filled = (x.replace("%h", home).replace("%u", name).replace("%U", uid) for x in patterns)
        return [posixpath.join(home or "/", path) for path in filled]

    def authority_files(self) -> list[str]:
        """Return the files with the keys whose certificates may open any account."""
        return [x for x in self._anywhere.get("trustedusercakeys", ()) if x.startswith("/")]

    def own_key_file(self, name: str, uid: str, home: str) -> str:
        """Return the file for a user's keys: the usual one if sshd reads it, or else the first.

        A file that all users share is passed over, since its keys would open every account.
        """
        usual = posixpath.join(home or "/", _USUAL_KEY_FILES[0])
        files, anothers = self.key_files(name, uid, home), self.key_files("\0", "\0", "/\0")
        own = [posixpath.normpath(x) for x in files if x not in anothers]
        is_off = self.first("AuthorizedKeysFile", "") == "none"
        return usual if is_off or not own or posixpath.normpath(usual) in own else own[0]

    def requires(self, method: str) -> bool:
        """Tell whether AuthenticationMethods names this method, for anyone."""
        return any(method in each for each in self._anywhere.get("authenticationmethods", ()))

    def takes_passwords(self) -> bool:
        """PAM asks for the password by keyboard-interactive too."""
        by_pam = self.first("UsePAM", "no"), self.first("KbdInteractiveAuthentication", "yes")
        return by_pam == ("yes", "yes") or self.first("PasswordAuthentication", "yes") == "yes"

    def refuses_keys_when_locked(self) -> bool:
        """Tell whether sshd refuses all logins to a locked account, as it does without PAM."""
        return self.exists and self.first("UsePAM", "no") != "yes"

    def list_that_refuses(self, user: str, groups: set[str]) -> str | None:
        """Return the keyword that keeps this user out, from whatever host it connects."""
        for kind, names in (("Users", {user}), ("Groups", groups)):
            if any(fnmatch.filter(names, each) for each in self.all(f"Deny{kind}")):
                return f"Deny{kind}"
            allowed = [each.rpartition("@")[0] or each for each in self.all(f"Allow{kind}")]
            if allowed and not any(fnmatch.filter(names, each) for each in allowed):
                return f"Allow{kind}"
        return None

    def _read(self, text: str, depth: int, in_match: bool) -> None:
        for keyword, arguments in directives(text):
            if not (in_match := in_match or keyword == "match"):
                self._values.setdefault(keyword, []).extend(arguments)
            self._anywhere.setdefault(keyword, []).extend(arguments)
            for pattern in arguments if keyword == "include" and depth else ():
                folder, glob = posixpath.split(posixpath.join(FOLDER, pattern))
                for name in fnmatch.filter(self._files.names(folder), glob):
                    self._read(self._files.read(f"{folder}/{name}") or "", depth - 1, in_match)
