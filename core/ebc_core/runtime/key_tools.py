"""Running `age` and `ssh-keygen`, which do all the cryptography for user data."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from typing import IO, NamedTuple

from ebc_core.runtime import log, node, tools
from ebc_core.runtime.errors import Failure

DESCRIPTORS = "/proc/self/fd" if sys.platform == "linux" else "/dev/fd"
_PACKAGES = {"ssh-keygen": "OpenSSH's client", "age": "age", "age-keygen": "age"}


class Outcome(NamedTuple):
    output: bytes | None  # None if the tool has failed.
    reason: str  # What it said, on one line.


def run(
    name: str, *arguments: str | bytes, stdin: bytes = b"", may_prompt: bool = False
) -> Outcome:
    """Run a tool. An argument in bytes becomes a private file without a name."""
    if (program := tools.find(name)) is None:
        raise Failure(f"{name} is not installed; install the package of {_PACKAGES[name]}")
    log.debug(f"running {name}")
    with ExitStack() as stack:
        files = {x: stack.enter_context(_holding(x)) for x in arguments if isinstance(x, bytes)}
        words = [
            x if isinstance(x, str) else f"{DESCRIPTORS}/{files[x].fileno()}" for x in arguments
        ]
        try:
            done = subprocess.run(
                [program, *words],
                input=stdin,
                capture_output=True,
                pass_fds=[file.fileno() for file in files.values()],
                start_new_session=not may_prompt,  # Without a terminal, it asks for no passphrase.
                timeout=node.timeout(),
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"{name} did not finish in {node.timeout():g} s") from None
    lines = done.stderr.decode(errors="replace").splitlines()
    said = [
        x.removeprefix(f"{name}: ").removeprefix("error: ") for x in lines if "/report" not in x
    ]
    return Outcome(None if done.returncode else done.stdout, log.printable("; ".join(said)[:400]))


def _holding(content: bytes) -> IO[bytes]:
    file: IO[bytes]
    if hasattr(os, "memfd_create"):  # A key must not reach the disk, which may also be full.
        file = open(os.memfd_create("key"), "w+b")  # noqa: SIM115
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    os.fchmod(file.fileno(), 0o600)
    file.write(content)
    file.seek(0)
    return file
