"""Making the folder beneath a mount immutable, so that nothing lands there while it is missing."""

import array
import ctypes
import fcntl
import os

from ebc_core.runtime import log
from ebc_core.runtime.errors import describe_error

_OPEN_TREE, _AT_FDCWD, _CLONE = 428, -100, 1
_LONG = ctypes.sizeof(ctypes.c_long) << 16
_GET_FLAGS, _SET_FLAGS, _IMMUTABLE = 0x80006601 | _LONG, 0x40006602 | _LONG, 0x10


def protect(point: str, is_wanted: bool = True) -> None:
    """Set or clear the flag, whether the mount is there or not. Some file systems lack the flag."""
    try:
        folder = _open_beneath(point)
        try:
            fcntl.ioctl(folder, _GET_FLAGS, flags := array.array("l", [0]))
            if bool(flags[0] & _IMMUTABLE) != is_wanted:
                fcntl.ioctl(folder, _SET_FLAGS, array.array("l", [flags[0] ^ _IMMUTABLE]))
        finally:
            os.close(folder)
    except OSError as error:
        log.debug(f"the folder beneath {point} keeps its flags: {describe_error(error)}")


def _open_beneath(point: str) -> int:
    """Open the folder through a private copy of its parent's mount, which has no mount inside."""
    parent, name = os.path.split(os.path.realpath(point))
    libc = ctypes.CDLL(None, use_errno=True)
    if (copy := libc.syscall(_OPEN_TREE, _AT_FDCWD, os.fsencode(parent), _CLONE)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=copy)
    finally:
        os.close(copy)
