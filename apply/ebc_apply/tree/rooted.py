"""Opening a resolved path of the node without following any link.

Planning has resolved the links that may be followed. One met here was planted since.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ebc_core.runtime import node


@contextmanager
def opened(path: str, flags: int = os.O_RDONLY) -> Iterator[int]:
    descriptor = os.open(node.root(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        names = [name for name in path.split("/") if name]
        for left, name in enumerate(names, 1 - len(names)):
            how = os.O_PATH | os.O_DIRECTORY if left else flags | os.O_NONBLOCK
            inner = os.open(name, how | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
    except OSError as error:
        os.close(descriptor)
        raise OSError(error.errno, error.strerror, path) from None
    try:
        yield descriptor
    finally:
        os.close(descriptor)
