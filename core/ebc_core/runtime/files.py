"""Writes that a kill or a power cut cannot leave half done."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from ebc_core.runtime import log


@contextmanager
def opened_directory(path: str) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_directory(path: str) -> None:
    with opened_directory(path or ".") as descriptor:
        os.fsync(descriptor)


def make_directory(path: str, mode: int = 0o755) -> None:
    """Create a directory, with 0755 parents, whatever the umask. One that exists keeps its mode."""
    missing = []
    while path and not os.path.isdir(path):
        missing.append(path)
        path = os.path.dirname(path)
    for each in reversed(missing):
        _make_one_directory(each, mode if each == missing[0] else 0o755)


def _make_one_directory(path: str, mode: int) -> None:
    try:
        os.mkdir(path, mode)
    except FileExistsError:
        if not os.path.isdir(path):
            raise
    else:
        os.chmod(path, mode)
    sync_directory(os.path.dirname(path))


def temporary_name(name: str) -> str:
    """Return the name under which a file is written before its rename.

    The name is fixed, so that a run, holding `lock`, can remove what a killed run left.
    """
    return f".{name[:60]}.ebc-new"


def write(
    path: str,
    data: bytes | Iterable[bytes],
    mode: int = 0o600,
    mtime_ns: int | None = None,
    owner: tuple[int, int] | None = None,
    is_durable: bool = True,
) -> None:
    """Replace a file: temporary file, fsync, rename. One that each boot writes needs no fsync."""
    folder, name = os.path.split(path)
    make_directory(folder)
    temporary = os.path.join(folder, temporary_name(name))
    try:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines([data] if isinstance(data, bytes | bytearray) else data)
            file.flush()
            if owner is not None:
                os.fchown(file.fileno(), *owner)
            os.fchmod(file.fileno(), mode)
            if mtime_ns is not None:
                os.utime(file.fileno(), ns=(mtime_ns, mtime_ns))
            if is_durable:
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except Exception as error:  # It may also be that of the data's source.
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, path) from None
        raise
    if is_durable:
        sync_directory(folder)


def remove(path: str) -> bool:
    """Remove a file, and what a killed write of it left. Says whether it was there."""
    folder, name = os.path.split(path)
    found = [p for p in (os.path.join(folder, temporary_name(name)), path) if os.path.lexists(p)]
    for each in found:
        os.unlink(each)
        sync_directory(folder)
    return path in found


def is_locked(directory: str) -> bool:
    try:
        with opened_directory(directory) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError) as error:
        return isinstance(error, BlockingIOError)
    return False


def take_lock(directory: str) -> int:
    """Wait for the lock on a directory, and return the descriptor that holds it.

    The kernel releases the lock when its holder dies.
    """
    make_directory(directory, 0o700)
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log.info(f"waiting for another run that holds {directory}")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


@contextmanager
def lock(directory: str) -> Iterator[None]:
    descriptor = take_lock(directory)
    try:
        yield
    finally:
        os.close(descriptor)
