"""Reading and setting the VMware host's guestinfo keys."""

import functools
import shutil
import subprocess
from collections.abc import Callable

from ebc_core.runtime import log
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure

# The first is faster; only the second works where the host requires authenticated calls.
_TOOLS = (["vmware-rpctool"], ["vmtoolsd", "--cmd"])
_CALL_TIMEOUT = 20.0


def reader() -> Callable[[str], bytes | None]:
    """Return a function that gives a key's value, or None if it is unset. It asks once for each."""
    call = _caller()
    return functools.cache(lambda key: call("read", key, f"info-get {key}".encode()))


def write(key: str, value: bytes) -> None:
    _caller()("set", key, f"info-set {key} ".encode() + value)


def _caller() -> Callable[[str, str, bytes], bytes | None]:
    tools = [tool for tool in _TOOLS if shutil.which(tool[0])]
    if not tools:
        raise Failure("neither vmware-rpctool nor vmtoolsd is on PATH; install open-vm-tools")
    deadline = Deadline()

    def call(verb: str, key: str, request: bytes) -> bytes | None:
        while True:
            try:
                return _ask(tools[0], verb, key, request, deadline.cap(_CALL_TIMEOUT))
            except Failure as failure:
                if len(tools) == 1 or not deadline.remaining():
                    raise
                del tools[0]
                log.info(f"{failure}; trying {tools[0][0]}")

    return call


def _ask(tool: list[str], verb: str, key: str, request: bytes, timeout: float) -> bytes | None:
    command: list[str | bytes] = [*tool, request]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise Failure(f"{tool[0]} gave no answer for {key} in {timeout:.0f} s") from None
    if done.returncode == 0:
        return done.stdout.removesuffix(b"\n")
    # Exit 1 is also what a refusal gives, so only the text tells an unset key.
    reason = done.stderr.decode(errors="replace").strip()
    if done.returncode == 1 and "No value found" in reason.splitlines():
        return None
    raise Failure(f"{tool[0]} could not {verb} {key} (exit {done.returncode}): {reason[:200]}")
