"""Processes and files that cannot outlast this process, however it ends."""

import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ebc_core.runtime.errors import Failure

_PR_SET_PDEATHSIG = 1


def program(name: str, packages: str) -> str:
    if not (path := shutil.which(name)):
        raise Failure(f"{name} is not installed; install the package {packages}")
    return path


@contextmanager
def running(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """Run a program until the block ends. The kernel ends it if we are killed."""
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def end_with_the_parent() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)

    words = list(map(str, command))
    with subprocess.Popen(words, preexec_fn=end_with_the_parent, **options) as process:
        try:
            yield process
        finally:
            process.kill()
            process.wait()


class Scratch:
    """A file with no name in any folder. This user's programs can open it at `path`."""

    def __init__(self, stack: ExitStack, content: bytes = b"", is_large: bool = False) -> None:
        if is_large:  # /tmp is often in memory.
            folder = os.environ.get("TMPDIR") or "/var/tmp"
            self.file = stack.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
        else:
            self.file = stack.enter_context(open(os.memfd_create("try"), "r+b"))  # noqa: SIM115
        os.fchmod(self.file.fileno(), 0o600)
        self.file.write(content)
        self.file.flush()
        self.path = f"/proc/{os.readlink('/proc/self')}/fd/{self.file.fileno()}"
        self._read_so_far = 0

    def news(self) -> bytes:
        """Return what has been written since the last call."""
        size = os.fstat(self.file.fileno()).st_size - self._read_so_far
        data = os.pread(self.file.fileno(), max(size, 0), self._read_so_far)
        self._read_so_far += len(data)
        return data
