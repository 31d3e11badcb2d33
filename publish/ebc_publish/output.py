"""Writing the file that --output names."""

import os
import sys
from collections.abc import Sequence

from ebc_core.runtime import files
from ebc_core.runtime.errors import BadUsage


def save(content: bytes, path: str, inputs: Sequence[str]) -> None:
    if path == "-":
        if sys.stdout.isatty() and not content.startswith(b"-----BEGIN "):
            raise BadUsage("--output - would write the result to a terminal; redirect it")
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
        return
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise BadUsage(f"--output: there is no folder {folder}")
    if os.path.exists(path) and not os.path.isfile(path):
        raise BadUsage(f"--output: {path} is not a regular file; for stdout, give -")
    if target in map(os.path.realpath, inputs):
        raise BadUsage(f"--output: {path} is one of the input files; name another")
    with files.lock(folder):
        files.write(target, content)
