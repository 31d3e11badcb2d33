"""Passwords. One in plain text is hashed here, and goes no further."""

import re
from contextlib import suppress
from functools import lru_cache

from ebc_core import state
from ebc_core.logins import hashes
from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, lookup
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value
from ebc_core.userdata.origin import Origin

_NO_PASSWORD = r"[!*]+"
_LONGEST = 511  # In bytes. libxcrypt refuses to check a longer one.
_SALT_ROUNDS = 5000
_Path = tuple[str, ...]


def of_user(fields: Fields, path: _Path, out: Translation) -> None:
    given = fields.first("hashed_passwd", "plain_text_passwd", "passwd")
    if given.path[-1] == "plain_text_passwd":
        hashed = _hashed(given.text(), given, path, out)
    else:
        hashed = _as_hash(given.text(), given, "use plain_text_passwd")
    if hashed:
        out.put(given, *path, "password-hash", to=hashed)
    lock = fields["lock_passwd"]
    user = out.table(fields.whole, *path)
    if lock.is_given:
        user["lock-password"] = lock.flag()
    elif hashed or path[0] == "users":
        user.setdefault("lock-password", True)
        if hashed and user["lock-password"] and not re.fullmatch(_NO_PASSWORD, hashed):
            given.note("is locked, as cloud-init locks it; to use it, add `lock_passwd: false`")


def chpasswd(config: Fields, out: Translation) -> None:
    fields = config["chpasswd"].fields("users", "list", "expire", top_level=config.known)
    changes = [_of_entry(entry, out) for entry in fields["users"].items()]
    for item in fields["list"].one_or_more():
        for line in filter(str.strip, item.text().splitlines()):
            name, colon, text = line.lstrip().partition(":")
            # Nothing that is not surely a name may go on: it could be the password.
            if not colon or not re.fullmatch(r"[\w.@-]{1,32}\$?", name):
                raise item.error("must have the form NAME:PASSWORD on each line")
            if text.startswith(" "):
                item.advise("has a space after its colon, which is part of the password")
            changes.append((item, ("users", name), _of_any_kind(text, item, ("users", name), out)))
    password = config["password"]
    if changes:
        password.ignore("chpasswd names users, and only those get a password")
    elif password.text() and enable_default_user(password, out):
        default = ("default-user",)
        changes.append((password, default, _of_any_kind(password.text(), password, default, out)))
    elif password.text():
        password.ignore("it is the default user's, and `users` does not list `default`")
    expire, origin = fields["expire"].flag(default=True), out.context.origin
    if origin.is_vendor_data and origin.expires_passwords is not None:
        expire = origin.expires_passwords
    elif not origin.is_vendor_data and fields["expire"].is_given:
        origin.expires_passwords = expire
    for source, path, hashed in changes:
        if hashed:
            _change(source, path, hashed, expire, out)


def _change(source: Value, path: _Path, hashed: str, expire: bool, out: Translation) -> None:
    if path[0] == "users" and path[1] not in out.provision.get("users", ()):
        out.table(source, *path)["create"] = False
        if path[1] != "root":
            enable_default_user(source, out)  # It is probably the one that is meant.
    out.put(source, *path, "password-hash", to=hashed)
    out.table(source, *path)["lock-password"] = False
    if expire and not re.fullmatch(_NO_PASSWORD, hashed):
        out.table(source, *path)["expire-password"] = True


def enable_default_user(source: Value, out: Translation) -> bool:
    """Ask for the default user, unless `users` has left it out. Whether there will be one."""
    return bool(out.table(source, "default-user").setdefault("enabled", True))


def _of_entry(entry: Value, out: Translation) -> tuple[Value, _Path, str | None]:
    fields = entry.fields("name", "password", "type")
    path = ("users", fields.required("name").text())
    kind = fields["type"].choice("hash", "text", "random")
    if kind == "random":
        return entry, path, _of_any_kind("RANDOM", entry, path, out)
    password = fields.required("password")
    if kind == "text":
        return entry, path, _hashed(password.text(), password, path, out)
    return entry, path, _as_hash(password.text(), password, "add `type: text`")


def _of_any_kind(text: str, source: Value, path: _Path, out: Translation) -> str | None:
    if text in ("R", "RANDOM"):
        source.warn("leaves no password: a random one would have to be shown in a log; choose one")
        return "*"
    if hashes.looks_like_a_hash(text.strip()):
        return _as_hash(text, source, "choose another")
    return _hashed(text, source, path, out)


def _as_hash(text: str, value: Value, fix: str) -> str | None:
    if not hashes.is_password_field(text := text.strip()):
        value.ignore(f"it is not a hash from `openssl passwd -6`; if it is the password, {fix}")
        return None
    return text or None


def _hashed(text: str, source: Value, path: _Path, out: Translation) -> str | None:
    password = text.removesuffix("\n").encode(errors="replace")
    if not password:
        source.ignore("the password is empty")
        return None
    if len(password) > _LONGEST or re.search(b"[\0\n]", password):
        raise source.error(f"must be one line of up to {_LONGEST} bytes")
    import hashlib  # It loads OpenSSL, which most cloud-configs do not need.

    from ebc_core.logins import sha512_crypt

    out.context.passwords += 1
    if out.context.passwords > limits.PLAIN_PASSWORDS:
        raise source.error(f"is over the limit of {limits.PLAIN_PASSWORDS} plain-text passwords")
    for earlier in _delivered_hashes(path, out):
        if sha512_crypt.matches(password, earlier):
            return earlier  # Another hash would count as a new password, and replace the user's.
    # Reading the same document again must give the same settings, so the salt cannot be random.
    # It comes from the document and the account, by a way that is too slow to help a guesser.
    account = "/".join(path).encode(errors="replace")
    salt = hashlib.pbkdf2_hmac("sha512", source.part.digest, account, _SALT_ROUNDS)
    return sha512_crypt.crypt(password, salt)


@lru_cache(maxsize=1)
def _delivered(origin: Origin) -> Table:
    """Return `provision` as the node has it now. It is read once for all passwords of a source."""
    with suppress(Failure, OSError):
        return lookup((origin.on_node and state.read_settings()) or {}, "provision") or {}
    return {}


def _delivered_hashes(path: _Path, out: Translation) -> list[str]:
    """Return the hashes that this account may have in the settings which the node has now.

    The default user can be named in two ways, so without a hash at `path` the other way counts.
    """
    provision = _delivered(out.context.origin)
    if own := lookup(provision, *path, "password-hash"):
        return [own]
    users = provision.get("users", {}).values()
    others = [provision.get("default-user", {})] if path[0] == "users" else users
    return [each["password-hash"] for each in others if "password-hash" in each]


AFTER = ("users",)
KEYS = {
    chpasswd: "password chpasswd",
}
