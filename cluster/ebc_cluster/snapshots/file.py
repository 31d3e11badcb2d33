"""A snapshot's file, which is written and read a chunk at a time.

A line names the format. The next is an envelope under the token, with the header. Then come the
chunks of etcd's database, each as its length and its deflated bytes under the header's key. A
chunk's nonce is its number, and an empty chunk ends the file, so none can be moved or left out.
"""

import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ebc_cluster.datastore import envelope
from ebc_cluster.sync.record import Record
from ebc_cluster.sync.servers import Servers
from ebc_core.runtime.errors import Failure

_VERSION = 1
_TITLE = b"early-boot-config etcd snapshot "
_NAME = "etcd snapshot"  # In the envelope, so that it cannot pass for a record or an export.
_CHUNK = 1 << 20
_LARGEST_CHUNK = 2 * _CHUNK
_LARGEST_HEADER = 16 << 20
_REPAIR = "give a whole file from `ebc-cluster etcd snapshot`"


class Header(msgspec.Struct):
    id: str
    created: str
    server: str
    etcd_version: str
    pki: Record
    servers: Servers
    key: bytes  # Random, and used for this file alone.


def encode(header: Header, token: str, database: Iterable[bytes]) -> Iterator[bytes]:
    yield b"%s%d\n" % (_TITLE, _VERSION)
    yield envelope.seal(msgspec.json.encode(header), _NAME, token, envelope.new_salt()) + b"\n"
    cipher = AESGCM(header.key)
    chunks = (zlib.compress(each, 1) for each in _in_chunks(database))
    for number, chunk in enumerate(itertools.chain(chunks, [b""])):
        sealed = cipher.encrypt(number.to_bytes(12), chunk, None)
        yield len(sealed).to_bytes(4) + sealed


def _in_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for piece in pieces:
        pending += piece
        while len(pending) >= _CHUNK:
            yield bytes(pending[:_CHUNK])
            del pending[:_CHUNK]
    if pending:
        yield bytes(pending)


class Reader:
    def __init__(self, file: BinaryIO, name: str, token: str) -> None:
        self._file, self._name = file, name
        found = re.fullmatch(_TITLE + rb"([1-9][0-9]*)(\r?)\n", file.readline(len(_TITLE) + 12))
        if not found:
            raise Failure(f"{name} is not a snapshot; {_REPAIR}")
        if found[2]:
            raise Failure(f"{name} was copied as text, which has changed it; copy it as binary")
        if int(found[1]) > _VERSION:
            raise Failure(f"{name} is in a newer format; upgrade early-boot-config")
        sealed = file.readline(_LARGEST_HEADER)
        try:
            self.header = envelope.unseal(sealed, _NAME, token, Header, name, _REPAIR)[0]
        except envelope.WrongToken as wrong:
            raise Failure(f"{wrong}; give that one with --token-file") from None
        self._start = file.tell()

    def database(self) -> Iterator[bytes]:
        """Yield etcd's database from its start. Only at the end is it known to be whole."""
        cipher, file = AESGCM(self.header.key), self._file
        file.seek(self._start)
        for number in itertools.count():
            sealed = file.read(min(int.from_bytes(file.read(4)), _LARGEST_CHUNK))
            try:
                chunk = cipher.decrypt(number.to_bytes(12), sealed, None)
            except InvalidTag:
                break
            if chunk:
                yield zlib.decompress(chunk)
            elif file.read(1):
                break
            else:
                return
        raise Failure(f"{self._name} is damaged or cut short; {_REPAIR}")
