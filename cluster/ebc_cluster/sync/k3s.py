"""Reading the bootstrap record that k3s keeps in the same datastore. It is never written."""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ebc_cluster.datastore import K3S_PREFIX
from ebc_cluster.pki.shared import Group
from ebc_cluster.sync.merge import Files, examined
from ebc_cluster.sync.record import Entry, File, Record
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient

_AUTHORITIES = {
    "ServerCA": "tls/server-ca",
    "ClientCA": "tls/client-ca",
    "RequestHeaderCA": "tls/request-header-ca",
    "ETCDServerCA": "tls/etcd/server-ca",
    "ETCDPeerCA": "tls/etcd/peer-ca",
}
_PATHS = {
    **{field: f"{name}.crt" for field, name in _AUTHORITIES.items()},
    **{f"{field}Key": f"{name}.key" for field, name in _AUTHORITIES.items()},
    "ServiceKey": "tls/service.key",
    "PasswdFile": "cred/passwd",
    "IPSECKey": "cred/ipsec.psk",
    "EncryptionConfig": "cred/encryption-config.json",
    "EncryptionHash": "cred/encryption-state.json",
}


class _Stamped(msgspec.Struct, rename="pascal"):
    timestamp: str
    content: bytes | None = None


def files(rows: dict[str, bytes], tokens: Iterable[str]) -> Files | None:
    """The files in k3s's record, or None if there is none."""
    if not rows:
        return None
    # An old k3s that was given no token used the empty one.
    for token in (*tokens, ""):
        value = rows.get(f"{K3S_PREFIX}/{hashlib.sha256(token.encode()).hexdigest()[:12]}")
        if value == b"":
            raise Transient("a k3s server has locked its record, and is still making its CAs")
        if value is not None:
            return parse(value, token)
    raise Failure("k3s's record in the datastore is under another token; set k3s's server token")


def parse(value: bytes, token: str) -> Files:
    salt, _, encoded = value.partition(b":")
    try:
        sealed = base64.b64decode(encoded, validate=True)
        key = hashlib.pbkdf2_hmac("sha1", token.encode(), salt, 4096, 32)
        plain = AESGCM(key).decrypt(sealed[:12], sealed[12:], None)
        fields = msgspec.json.decode(plain, type=dict[str, bytes | _Stamped | None])
        found = {path: _file(fields.get(field)) for field, path in _PATHS.items()}
    except (ValueError, OverflowError, RecursionError, InvalidTag, msgspec.DecodeError):
        raise Failure(
            "k3s's record in the datastore is damaged; restore it from a backup"
        ) from None
    return {path: file for path, file in found.items() if file.content}


def _file(field: bytes | _Stamped | None) -> File:
    """Return a field of k3s's record as a file.

    The old format has no times, for which k3s takes the year 1. The earliest mtime is 1970.
    """
    if not isinstance(field, _Stamped):
        return File(field or b"", 0)
    fraction = re.search(r"\.(\d{1,9})|$", field.timestamp)
    whole = datetime.fromisoformat(re.sub(r"\.\d+", "", field.timestamp))
    nanoseconds = int(((fraction and fraction[1]) or "").ljust(9, "0"))
    seconds = int(whole.timestamp()) if whole.year >= 1970 else -1
    return File(field.content or b"", max(0, seconds * 10**9 + nanoseconds))


def mirrored(groups: Sequence[Group], found: Files, old: Record | None) -> Record:
    """Our record, with k3s's files in it."""
    old = old or Record(os.urandom(16).hex(), 0, {})
    entries = dict(old.entries)
    for group in groups:
        theirs = {path: found[path] for path in group.paths if path in found}
        entry, copy = entries.get(group.name), examined(group, theirs)
        problem = f"{group.paths[0]} is missing" if copy.is_external else copy.problem
        if theirs and problem:
            raise Failure(f"in k3s's record, {problem}; restore it from a backup")
        if theirs and entry is None:
            entries[group.name] = Entry(theirs, 1)
        elif theirs and entry and entry.files != theirs:
            digests = examined(group, entry.files).digest, copy.digest
            entries[group.name] = entry.replaced(theirs, entry.revision + 1, *digests)
    generation = old.generation + (entries != old.entries)
    return msgspec.structs.replace(old, generation=generation, entries=entries)
