"""Reading SSH keys: finding one in a line, naming it, and telling whether sshd would take it."""

import binascii
import re
from collections.abc import Iterable
from typing import NamedTuple

START = r"(?:ssh|ecdsa|sk)-[\w@.-]{1,80}[ \t]+AAAA"  # The type, and the start of the data.
# In a warning, this says that keys were given although the settings have none of them.
MISPLACED = "its SSH keys let nobody log in"
# Each type of key, with the number of fields that follow the type in its data.
_KEY_FIELDS = {
    "ssh-ed25519": 1,
    "ssh-rsa": 2,
    "ssh-dss": 4,
    **{f"ecdsa-sha2-nistp{bits}": 2 for bits in (256, 384, 521)},
    "sk-ssh-ed25519@openssh.com": 2,
    "sk-ecdsa-sha2-nistp256@openssh.com": 3,
}
_OPTIONS = r'(?:[^\s"]|"(?:[^"\\]|\\.)*")+'
_LONGEST_KEY = 16_384
_HAS_PASSPHRASE = "has a passphrase, which sshd cannot give; remove it with `ssh-keygen -p`"
# Private keys as PEM, OpenPGP, PuTTY and age write them, and the files of kubectl and aws.
_PRIVATE = (
    *(b"PRIVATE KEY-----", b"PRIVATE KEY BLOCK-----", b"PuTTY-User-Key-File-", b"AGE-SECRET-KEY-1"),
    *(b"client-key-data:", b"\naws_secret_access_key"),
)


class Key(NamedTuple):
    """A line of authorized_keys, or of a .pub file."""

    options: str
    kind: str
    data: str  # This makes it one key and no other.
    rest: str  # The comment, with the space before it.

    def without_options(self) -> str:
        return f"{self.kind} {self.data}{self.rest}"

    def fingerprint(self) -> str | None:
        """Return it as `ssh-keygen -l` shows it, or None if the data is no base64."""
        import hashlib  # Slow to load, and a gather has no use for it.

        try:
            digest = hashlib.sha256(binascii.a2b_base64(self.data)).digest()
        except ValueError:
            return None
        return f"SHA256:{binascii.b2a_base64(digest).decode().rstrip().rstrip('=')}"


def parse(line: str) -> Key | None:
    """Return the key in a line, or None if it holds none or is a comment."""
    if line.lstrip().startswith("#") or not (found := re.search(rf"(?<![\w-]){START}", line)):
        return None
    kind, after = line[found.start() :].split(None, 1)
    rest = re.sub(r"^[A-Za-z0-9+/=]*", "", after)
    return Key(line[: found.start()].strip(), kind, after.removesuffix(rest), rest)


def data_of(line: str) -> str | None:
    return key.data if (key := parse(line)) else None


def describe(line: str) -> str:
    """Return the key's fingerprint and its comment."""
    if (key := parse(line)) and (fingerprint := key.fingerprint()):
        return f"{fingerprint} {key.rest.strip()[:60]}".rstrip()
    return "a malformed key"


def key_fault(line: str) -> str | None:
    """Return why sshd would pass over this line of authorized_keys, as the end of a sentence."""
    if "PRIVATE KEY" in line:
        return "is a private key; give the line in the .pub file"
    line = line.strip()[:_LONGEST_KEY]
    if line.split()[:1] and line.split()[0] not in _KEY_FIELDS:
        options = re.match(_OPTIONS, line)
        line = line[options.end() :] if options else line
    kind, data, *_ = *line.split(), "", ""
    if kind not in _KEY_FIELDS:
        return "has no key type, such as ssh-ed25519, before its data; give the .pub file's line"
    try:
        fields = _fields(binascii.a2b_base64(data, strict_mode=True))
    except ValueError:
        fields = []
    if fields and fields[0] != kind.encode():
        return "holds a key of another type than it names; copy it again"
    if len(fields) != 1 + _KEY_FIELDS[kind] or ("ed25519" in kind and len(fields[1]) != 32):
        return "is cut short or garbled; copy it again, as one line"
    return None


def private_key_fault(text: str) -> str | None:
    """Return why sshd could not load this private key, as the end of a sentence."""
    lines = "\n".join(map(str.strip, text.strip().splitlines()))
    found = re.search(r"(?ms)^-----BEGIN ([A-Z ]*PRIVATE KEY)-----\n(.*)\n-----END \1-----$", lines)
    if not found:
        return "lacks a BEGIN or END line of its own; in YAML, give it after `|`, and not `>`"
    if "ENCRYPTED" in found[1] or "Proc-Type:" in found[2]:
        return _HAS_PASSPHRASE
    try:
        data = binascii.a2b_base64("".join(found[2].split()), strict_mode=True)
    except ValueError:
        data = b""
    if found[1] == "OPENSSH PRIVATE KEY":
        # The cipher, the KDF and its options, the number of keys, the public and the private part.
        rest = data.removeprefix(b"openssh-key-v1\0")
        if rest != data and not rest.startswith(b"\0\0\0\4none"):
            return _HAS_PASSPHRASE
        is_whole = len(_fields(rest[24:])) == 2
    else:  # One DER sequence, whose length may take further bytes.
        more = max(0, int.from_bytes(data[1:2]) - 0x80)
        is_whole = len(data) == 2 + more + int.from_bytes(data[2 : 2 + more] or data[1:2])
    return None if is_whole else "is cut short or garbled; copy it again"


def _fields(data: bytes) -> list[bytes]:
    """Split a key's data into its fields. Each has its length in the four bytes before it."""
    fields, at = [], 0
    while at < len(data):
        start, at = at + 4, at + 4 + int.from_bytes(data[at : at + 4])
        fields.append(data[start:at])
    return fields if at == len(data) else []


def holds_private_key(chunks: Iterable[bytes]) -> bool:
    """Tell whether a file is text with a private key in it. A program may hold the same words."""
    text, found = b"\n", False
    for chunk in chunks:
        if b"\0" in chunk:
            return False
        text = text[-32:] + chunk  # The words may lie across two chunks.
        found = found or any(words in text for words in _PRIVATE)
    return found
