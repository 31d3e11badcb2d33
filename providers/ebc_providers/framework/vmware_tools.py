"""Reading and setting the VMware host's guestinfo keys."""

import functools
import shutil
import subprocess
from collections.abc import Callable

from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import lookup
from ebc_providers.framework import discs, earlier

# The first is faster; only the second works where the host requires authenticated calls.
_TOOLS = (["vmware-rpctool"], ["vmtoolsd", "--cmd"])
_CALL_TIMEOUT = 20.0
_MISSING = "neither vmware-rpctool nor vmtoolsd is on PATH; install open-vm-tools"
_LABELS = ("cidata", "config-2", "user_data", "ovf env")
_DISCS = ("/media/cdrom", *(f"{state.MEDIA}/{label}" for label in _LABELS))
_SEED_FILES = ("user_data", "user_dat", "meta_data", "meta_dat", "openstack")


def reader() -> Callable[[str], bytes | None]:
    """Return a function that gives a key's value, or None if it is unset. It asks once for each."""
    if not _installed() and _can_go_without():
        log.warn(f"only the disc is read, and not guestinfo: {_MISSING}")
        return lambda key: None
    call = _caller()
    return functools.cache(lambda key: call("read", key, f"info-get {key}".encode()))


def write(key: str, value: bytes) -> None:
    if _installed():  # Otherwise the providers have said so.
        _caller()("set", key, f"info-set {key} ".encode() + value)


def _installed() -> list[list[str]]:
    return [tool for tool in _TOOLS if shutil.which(tool[0])]


def _can_go_without() -> bool:
    """Tell whether a disc has the user data, and guestinfo has not given this machine its id."""
    names = {discs.folded(name) for folder in _DISCS for name in discs.names(folder)}
    known = lookup(earlier.facts("vmware"), "platform", "instance-id")
    is_named = known not in (None, node.dmi("product_uuid").lower())
    return "ovf_env.xml" in names or (not is_named and not names.isdisjoint(_SEED_FILES))


def _caller() -> Callable[[str, str, bytes], bytes | None]:
    if not (tools := _installed()):
        raise Failure(_MISSING)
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
