"""Our own providers. The gather forks and calls their launchers, and executes any other provider.

An image's launchers name the image's Python, so under --root we run our own copies in their place.
"""

import os
import re
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder

from ebc_core.runtime import node
from ebc_core.runtime.drop_ins import LAUNCHERS


def is_launcher(path: str) -> bool:
    return path.endswith("-provider") and b"\nfrom ebc_providers" in _text(path)


def are_installed() -> bool:
    return PathFinder.find_spec("ebc_providers") is not None


def own_copy(target: str) -> str | None:
    """Return this installation's launcher for the one at `target`, if that is one of ours."""
    folder, name = os.path.split(target)
    if not (is_launcher(target) or (folder == node.path(LAUNCHERS) and os.path.isfile(target))):
        return None
    checkout = os.path.normpath(f"{os.path.dirname(__file__)}/../../providers/bin")
    beside_command = os.path.dirname(os.path.realpath(sys.argv[0]))
    places = (checkout, beside_command, os.path.dirname(sys.executable), LAUNCHERS)
    return next(filter(is_launcher, (f"{place}/{name}" for place in places)), None)


def preload(path: str) -> None:
    """Import a launcher's source before the fork, so that the providers share what it imports."""
    if source := re.search(rb'launcher\.main\(\s*"(\w+)', _text(path)):
        with suppress(ImportError):  # The provider will meet it again, and report it.
            import_module("ebc_providers.framework.launcher")
            module = import_module(f"ebc_providers.sources.{source[1].decode()}")
            for name in (*getattr(module, "PRELOAD", ()), *getattr(module, "preload", list)()):
                import_module(name)


def call(path: str, environment: dict[str, str]) -> None:
    """Run a launcher in this process, which is a fork."""
    os.environ.update(environment)
    sys.argv = [path]
    exec(compile(_text(path), path, "exec"), {"__name__": "__main__"})


def _text(path: str) -> bytes:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with open(path, "rb") as file:
        return file.read(8192)
