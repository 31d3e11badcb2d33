"""Finding where a secret has ended up."""

import base64
import hashlib
import os
from collections import Counter
from pathlib import Path


def new(name):
    """A secret that no source file, and no other test's process, holds."""
    return f"canary{name}{os.urandom(8).hex()}"


def spellings(secret):
    """The secret, and the forms of it that give it away as well."""
    data = secret.encode()
    hashed = [hashlib.new(kind, data).hexdigest().encode() for kind in ("md5", "sha1", "sha256")]
    encoded = [base64.b64encode(data[start:])[:-4] for start in range(3)]
    return [data, *encoded], hashed


def places(secret, *folders, with_hashes=False):
    """How often each file under these folders holds the secret, by its path from there."""
    plain, hashed = spellings(secret)
    found = Counter()
    for folder in folders:
        for path in (Path(at, name) for at, _, names in os.walk(folder) for name in names):
            if path.is_file() and not path.is_symlink():
                data = path.read_bytes()
                count = sum(map(data.count, plain + hashed * with_hashes))
                found[f"/{path.relative_to(folder)}"] += count
    return dict(+found)
