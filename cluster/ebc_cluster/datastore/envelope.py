"""A value in the datastore, encrypted under the token."""

import hashlib
import os
from typing import Generic, TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ebc_cluster import datastore
from ebc_cluster.host import tokens
from ebc_core.runtime.errors import Failure

_Value = TypeVar("_Value")
_VERSION = 1


class _Unreadable(Failure):
    """Its message completes a sentence that starts with the record's name."""


class _Versioned(msgspec.Struct):
    version: int


class _Envelope(_Versioned):
    salt: bytes
    nonce: bytes
    ciphertext: bytes
    checksum: str = ""  # Tells damage from a wrong token. It does not depend on the token's text.

    def sum(self) -> str:
        return hashlib.sha256(self.salt + self.nonce + self.ciphertext).hexdigest()


def _context(key: str) -> bytes:
    """AES-GCM's associated data, so that a value copied to another key does not decrypt."""
    return f"early-boot-config {_VERSION} {key}".encode()


def seal(plain: bytes, key: str, token: str, salt: bytes) -> bytes:
    nonce = os.urandom(12)
    ciphertext = AESGCM(tokens.derive(token, salt)).encrypt(nonce, plain, _context(key))
    envelope = _Envelope(_VERSION, salt, nonce, ciphertext)
    envelope.checksum = envelope.sum()
    return msgspec.json.encode(envelope)


def unseal(stored: bytes, key: str, token: str, kind: type[_Value]) -> tuple[_Value, bytes]:
    """The value and its salt."""
    try:
        if msgspec.json.decode(stored, type=_Versioned).version > _VERSION:
            raise _Unreadable("is in a newer format; upgrade early-boot-config")
        envelope = msgspec.json.decode(stored, type=_Envelope)
        if envelope.version != _VERSION or envelope.checksum != envelope.sum():
            raise ValueError
        cipher = AESGCM(tokens.derive(token, envelope.salt))
        plain = cipher.decrypt(envelope.nonce, envelope.ciphertext, _context(key))
        return msgspec.json.decode(plain, type=kind), envelope.salt
    except InvalidTag:
        raise _Unreadable("was encrypted with another token; give all servers the same") from None
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise _Unreadable(
            "is damaged; delete it, and run `ebc-cluster reconcile` on a server that has the CAs"
        ) from None


class StoredValue(Generic[_Value]):
    """One key of a datastore. `swap` succeeds only if nobody has written since our last look."""

    def __init__(self, store: datastore.Backend, key: str, token: str, kind: type[_Value]) -> None:
        self.store, self._key, self._token, self._kind = store, key, token, kind
        self.raw: bytes | None = None
        self._salt = os.urandom(16)

    def read(self, seconds: float | None = None) -> _Value | None:
        self.raw = datastore.call(self.store, lambda: self.store.get(self._key), seconds)
        if self.raw is None:
            return None
        try:
            value, self._salt = unseal(self.raw, self._key, self._token, self._kind)
        except _Unreadable as failure:
            where = f"the record '{self._key}' in the datastore {self.store.name}"
            raise Failure(f"{where} {failure}") from None
        return value

    def swap(self, value: _Value, seconds: float | None = None) -> bool:
        """False may also mean that our own write landed, and its answer was lost: read again."""
        old, new = self.raw, seal(msgspec.json.encode(value), self._key, self._token, self._salt)
        if done := datastore.call(
            self.store, lambda: self.store.swap(self._key, old, new), seconds
        ):
            self.raw = new
        return done
