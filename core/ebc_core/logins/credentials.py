"""Recognising SSH keys, password hashes and private keys."""

import binascii
import re
from collections.abc import Iterable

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
_B64 = "[./0-9A-Za-z]"
# Private keys as PEM, OpenPGP, PuTTY and age write them, and the files of kubectl and aws.
_PRIVATE = (
    *(b"PRIVATE KEY-----", b"PRIVATE KEY BLOCK-----", b"PuTTY-User-Key-File-", b"AGE-SECRET-KEY-1"),
    *(b"client-key-data:", b"\naws_secret_access_key"),
)
# The methods whose hashes have a fixed shape, by their prefix. Any other is taken on trust.
_HASHES = {
    "1": rf"[^$]{{0,8}}\${_B64}{{22}}",
    "5": rf"(rounds=\d+\$)?[^$]{{0,16}}\${_B64}{{43}}",
    "6": rf"(rounds=\d+\$)?[^$]{{0,16}}\${_B64}{{86}}",
    **dict.fromkeys(("2a", "2b", "2x", "2y"), rf"\d\d\${_B64}{{53}}"),
    **dict.fromkeys(("y", "gy"), rf"{_B64}+\${_B64}*\${_B64}{{43}}"),
    **dict.fromkeys(("3", "7", "md5", "sha1", "sm3", "sm3y"), r".+"),
}


def key_fault(line: str) -> str | None:
    """Why sshd would pass over this line of authorized_keys, as the end of a sentence."""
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


def _fields(data: bytes) -> list[bytes]:
    """Each has its length in the four bytes before it."""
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


def is_password_field(field: str) -> bool:
    """Tell whether settings may put this text into /etc/shadow: a whole hash, or only a lock.

    A DES hash is not taken, since a password of 13 letters and digits looks just like one.
    """
    hashed = field.lstrip("!*")
    return not hashed or (hashed.startswith("$") and is_password_hash(hashed))


def is_password_hash(field: str) -> bool:
    """Whether crypt(3) could give this text."""
    if method := re.match(r"\$(\w+)[$,](.*)", field):
        return method[1] in _HASHES and bool(re.fullmatch(_HASHES[method[1]], method[2]))
    return bool(re.fullmatch(rf"{_B64}{{13}}|_{_B64}{{19}}", field))  # The two kinds of DES.
