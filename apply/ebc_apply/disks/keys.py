"""The keys of encrypted volumes. The tools read them from memory, never from their arguments."""

import os

from ebc_apply.disks.luks import key_path
from ebc_apply.disks.model import Key
from ebc_core.net.client import Client
from ebc_core.runtime import files, log, planning, selinux
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.provision import place
from ebc_core.sections.fetch import Fetch, Resource
from ebc_core.sections.storage_model import Luks

_LONGEST = 8 << 20  # cryptsetup's limit.


def obtain(name: str, volume: Luks, fetch: Fetch) -> Key:
    if volume.key_file is None:
        if os.path.exists(stored := key_path(name, volume)):
            return Key(_in_memory(_read(stored)), "stored")
        return Key(_in_memory(os.urandom(64).hex().encode()), "new")
    if planning.is_on() and isinstance(volume.key_file, Resource) and volume.key_file.is_secret():
        return Key(os.devnull, "given", is_read=False)
    try:
        if isinstance(volume.key_file, Resource):
            wanted = volume.key_file.for_download()
            secret = Client(fetch.for_download()).read(wanted, Budget(), Deadline())
        else:
            secret = _read(volume.key_file)
        if not 0 < len(secret) <= _LONGEST:
            raise Failure("the key is empty, or over 8 MiB long")
    except (Failure, OSError) as error:
        raise Failure(f"{place('luks', name, 'key-file')}: {describe_error(error)}") from None
    return Key(_in_memory(secret), "given")


def store(key: Key, path: str) -> None:
    """Another key at that path may be the only one for some volume, so it is kept."""
    secret = _read(key.path)
    if os.path.exists(path):
        if (earlier := _read(path)) == secret:
            return
        files.write(kept := f"{path}.replaced-{os.urandom(4).hex()}", earlier, 0o400)
        log.advise(f"{path} held another key, which is now in {kept}")
    files.make_directory(folder := os.path.dirname(path), 0o700)
    files.write(path, secret, 0o400)
    selinux.relabel([folder, path])


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(_LONGEST + 1)


def _in_memory(secret: bytes) -> str:
    """A path that lasts as long as this process."""
    descriptor = os.memfd_create("key")
    os.fchmod(descriptor, 0o400)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(secret)
    return f"/proc/{os.getpid()}/fd/{descriptor}"
