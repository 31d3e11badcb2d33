"""A value in the datastore, encrypted under the token.

It is stored as JSON with `version`, `checksum` and, in base64, `salt`, `nonce` and `ciphertext`.
The cipher is AES-256-GCM, and its key is `tokens.derive` of the token and the salt. An export and a
snapshot's header are envelopes too.
"""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ebc_cluster import datastore
from ebc_cluster.host import tokens
from ebc_core.runtime.errors import Failure

_Value = TypeVar("_Value")
_NEWEST_VERSION = 2


class Unreadable(Failure):
    """A value is there, but is damaged, too new, or under another token."""


class WrongToken(Unreadable):
    def __init__(self, message: str, version: int) -> None:
        super().__init__(message)
        self.version = version


class _Versioned(msgspec.Struct):
    version: int


class _Envelope(_Versioned):
    salt: bytes
    nonce: bytes
    ciphertext: bytes
    checksum: str = ""  # Tells damage from a wrong token. It does not depend on the token's text.

    def sum(self) -> str:
        return hashlib.sha256(self.salt + self.nonce + self.ciphertext).hexdigest()


def _context(key: str, version: int) -> bytes:
    """AES-GCM's associated data, so that a value copied to another key does not decrypt."""
    return f"early-boot-config {version} {key}".encode()


def new_salt() -> bytes:
    return os.urandom(16)


def seal(plain: bytes, key: str, token: str, salt: bytes, version: int = 1) -> bytes:
    nonce = os.urandom(12)
    ciphertext = AESGCM(tokens.derive(token, salt)).encrypt(nonce, plain, _context(key, version))
    envelope = _Envelope(version, salt, nonce, ciphertext)
    envelope.checksum = envelope.sum()
    return msgspec.json.encode(envelope)


def unseal(
    stored: bytes, key: str, token: str, kind: type[_Value], name: str = "it", repair: str = ""
) -> tuple[_Value, bytes]:
    """The value and its salt. Errors call it `name`, and advise `repair` if it is damaged."""
    try:
        if msgspec.json.decode(stored, type=_Versioned).version > _NEWEST_VERSION:
            raise Unreadable(f"{name} is in a newer format; upgrade early-boot-config")
        envelope = msgspec.json.decode(stored, type=_Envelope)
        if envelope.version < 1 or envelope.checksum != envelope.sum():
            raise ValueError
        cipher = AESGCM(tokens.derive(token, envelope.salt))
        plain = cipher.decrypt(envelope.nonce, envelope.ciphertext, _context(key, envelope.version))
        return msgspec.json.decode(plain, type=kind), envelope.salt
    except InvalidTag:
        raise WrongToken(f"{name} was encrypted with another token", envelope.version) from None
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise Unreadable(f"{name} is damaged; {repair}") from None


class StoredValue(Generic[_Value]):
    """One key of a datastore. `swap` succeeds only if nobody has written since our last `read`."""

    def __init__(self, store: datastore.Backend, key: str, token: str, kind: type[_Value]) -> None:
        self.store, self.key, self._token, self._kind = store, key, token, kind
        self.raw: bytes | None = None
        self.salt = new_salt()
        # Asked for other tokens to try, when ours does not open the value.
        self.old_tokens: Callable[[], Sequence[str]] = tuple

    def read(self, seconds: float | None = None) -> _Value | None:
        self.raw = datastore.call(self.store, lambda: self.store.get(self.key), seconds)
        if self.raw is None:
            return None
        name = f"the record '{self.key}' in the datastore {self.store.name}"
        repair = "delete it, and run `ebc-cluster reconcile` on a server that has the CAs"
        try:
            value, self.salt = unseal(self.raw, self.key, self._token, self._kind, name, repair)
        except WrongToken as wrong:
            for token in self.old_tokens():
                with suppress(WrongToken):
                    return unseal(self.raw, self.key, token, self._kind, name, repair)[0]
            raise WrongToken(f"{wrong}; give all servers the same", wrong.version) from None
        return value

    def swap(self, value: _Value, seconds: float | None = None) -> bool:
        """False may also mean that our own write landed, and its answer was lost: read again."""
        version = getattr(value, "format_version", 1)
        old = self.raw
        new = seal(msgspec.json.encode(value), self.key, self._token, self.salt, version)
        if done := datastore.call(self.store, lambda: self.store.swap(self.key, old, new), seconds):
            self.raw = new
        return done

    def update(
        self, change: Callable[[_Value | None], _Value | None], seconds: float | None = None
    ) -> _Value | None:
        """Read, change and swap until that succeeds, or `change` returns None. Gives the result."""
        while True:
            old = self.read(seconds)
            if (new := change(old)) is None:
                return old
            if self.swap(new, seconds):
                return new
