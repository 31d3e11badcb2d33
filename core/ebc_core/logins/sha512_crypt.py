"""The `$6$` password hash, which every distribution's login accepts.

Python 3.13 has no `crypt` module. This follows Ulrich Drepper's "Unix crypt using SHA-256 and
SHA-512", with the default of 5,000 rounds.
"""

from hashlib import sha512

_ALPHABET = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_ROUNDS = 5000


def crypt(password: bytes, random: bytes) -> str:
    """The hash, with a salt made of the first 16 bytes of `random`."""
    salt = "".join(_ALPHABET[byte % 64] for byte in random[:16]).encode()
    size = len(password)
    alternate = sha512(password + salt + password).digest()
    by_bit = (alternate if size >> bit & 1 else password for bit in range(size.bit_length()))
    digest = sha512(password + salt + _stretched(alternate, size) + b"".join(by_bit)).digest()
    of_password = _stretched(sha512(password * size).digest(), size)
    of_salt = _stretched(sha512(salt * (16 + digest[0])).digest(), len(salt))
    for number in range(_ROUNDS):
        middle = (of_salt if number % 3 else b"") + (of_password if number % 7 else b"")
        first, last = (of_password, digest) if number % 2 else (digest, of_password)
        digest = sha512(first + middle + last).digest()
    return f"$6${salt.decode()}${_encoded(digest)}"


def matches(password: bytes, hashed: str) -> bool:
    """Tell whether `crypt` gave this hash for this password."""
    return crypt(password, bytes(_ALPHABET.find(each) % 64 for each in hashed[3:19])) == hashed


def _stretched(digest: bytes, size: int) -> bytes:
    return (digest * (size // len(digest) + 1))[:size]


def _encoded(digest: bytes) -> str:
    """Bytes N, N + 21 and N + 42, rotated by N, make four characters, lowest bits first."""
    groups = [bytes(digest[n + 21 * ((n + k) % 3)] for k in range(3)) for n in range(21)]
    numbers = [*map(int.from_bytes, groups), digest[63]]
    return "".join(_ALPHABET[n >> shift & 63] for n in numbers for shift in (0, 6, 12, 18))[:86]
