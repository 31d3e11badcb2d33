"""A sign that a command is changing the node, which any user can see and none can obstruct.

It is a read lock on the folder above the state. Only a write lock could block that, and nobody can
open a folder for writing. The kernel takes the sign down when its holder dies.
"""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ebc_core.runtime import files, node
from ebc_core.state.table import DIRECTORY

_FLOCK = struct.Struct("hhqqi4x")  # The kernel's struct flock, whose first field is the kind.


@contextmanager
def shown() -> Iterator[None]:
    with files.opened_directory(_folder()) as descriptor:
        with suppress(OSError):  # Some file systems have no such locks.
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_RDLCK, 0, 0, 0, 0))
        yield


def is_shown() -> bool:
    with suppress(OSError), files.opened_directory(_folder()) as descriptor:
        found = fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0))
        return bool(_FLOCK.unpack(found)[0] != fcntl.F_UNLCK)
    return False


def _folder() -> str:
    return node.path(os.path.dirname(DIRECTORY))
