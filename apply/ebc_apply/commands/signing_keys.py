"""OpenPGP keys for apt, as RFC 4880 lays them out. Small images have no gpg."""

import base64
import hashlib
import re
from collections.abc import Iterator

from ebc_apply.steps import user_commands
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.sections.fetch import Fetch, Resource
from ebc_core.sections.packages import Signed

_PUBLIC_KEY, _SUBKEY = 6, 14
_FINGERPRINT_DIGITS = 40
_NOT_A_KEY = "the key is not a whole OpenPGP public key; export it with `gpg --armor --export`"


def _as_keyring(key: bytes) -> bytes:
    """The binary form of keys that may be armoured."""
    if blocks := key.split(b"-----BEGIN PGP PUBLIC KEY BLOCK-----")[1:]:
        lines = (x.strip() for block in blocks for x in block.partition(b"-----")[0].splitlines())
        # Headers have a colon, and the checksum starts with =.
        text = [line for line in lines if b":" not in line and not re.fullmatch(rb"=\S{4}", line)]
        try:
            key = b"".join(map(base64.b64decode, re.findall(rb"[^=]+=*", b"".join(text))))
        except ValueError:
            raise Failure(_NOT_A_KEY) from None
    if [tag for tag, _, _ in _packets(key)][:1] != [_PUBLIC_KEY]:
        raise Failure(_NOT_A_KEY)
    return key


def obtain(entry: Signed, fetch: Fetch) -> bytes | None:
    """Return the entry's key as a keyring, or None if it has no key."""
    if entry.key:
        return _as_keyring(user_commands.read(entry.key, fetch))
    return _from_keyserver(entry, fetch) if entry.key_id else None


def _from_keyserver(entry: Signed, fetch: Fetch) -> bytes:
    """Of the server's answer, only the keys that have this id."""
    from ebc_core.net.client import Client  # The HTTP client is slow to load.

    wanted, url = entry.key_digits(), entry.keyserver_url()
    client = Client(fetch.for_download(), caller_verifies=len(wanted) >= _FINGERPRINT_DIGITS)
    reply = client.read(Resource(url).for_download(), Budget(), Deadline())
    # Anyone can attach another's subkey to a key, so that counts only from a verified server.
    named_by = (_PUBLIC_KEY, _SUBKEY) if url.startswith("https:") else (_PUBLIC_KEY,)
    keys: list[list[bytes]] = []
    matching = set()
    for tag, body, whole in _packets(_as_keyring(reply)):
        if tag == _PUBLIC_KEY:
            keys.append([])
        keys[-1].append(whole)
        if tag in named_by and len(body) < 1 << 16 and _fingerprint(body).endswith(wanted):
            matching.add(len(keys) - 1)
    if len(matching) != 1:
        raise Failure(
            f"the keyserver gave {len(matching)} keys with that id; give its whole fingerprint"
        )
    return b"".join(keys[matching.pop()])


def fingerprints(keyring: bytes) -> list[str]:
    """Return the fingerprint of each key and subkey."""
    bodies = (body for tag, body, _ in _packets(keyring) if tag in (_PUBLIC_KEY, _SUBKEY))
    return [_fingerprint(body) for body in bodies if len(body) < 1 << 16]


def _fingerprint(body: bytes) -> str:
    return hashlib.sha1(b"\x99" + len(body).to_bytes(2) + body).hexdigest()


def _packets(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each packet's tag, its body, and the whole of it."""
    start = 0
    while start < len(data):
        first, second, third = data[start : start + 3].ljust(3, b"\0")
        if not first & 0x40:
            tag, header = first >> 2 & 15, 1 + (1 << (first & 3))
            size = int.from_bytes(data[start + 1 : start + header])
        elif second < 192:
            tag, header, size = first & 63, 2, second
        elif second < 224:
            tag, header, size = first & 63, 3, (second - 192 << 8) + third + 192
        else:
            tag, header, size = first & 63, 6, int.from_bytes(data[start + 2 : start + 6])
        end = start + header + size
        if not first & 0x80 or end > len(data):
            raise Failure(_NOT_A_KEY)
        yield tag, data[start + header : end], data[start:end]
        start = end
