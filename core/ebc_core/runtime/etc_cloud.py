"""The files in /etc/cloud, which are ours to read where the image has us in cloud-init's place.

Nothing here parses them, so a boot that has no use for them loads no YAML.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from ebc_core.runtime import drop_ins, limits, node
from ebc_core.runtime.errors import Failure

_MAIN = "/etc/cloud/cloud.cfg"
_SWITCH = rb"""(?m)^[^#\n]*\bcloud-init-interface["']?\s*[=:]\s*(true|false)"""


def is_ours() -> bool:
    """Tell whether the last drop-in that sets provision.cloud-init-interface turns it on."""
    found = [b"false"]
    with suppress(OSError):
        for path in drop_ins.user_data_files(is_quiet=True):
            found += re.findall(_SWITCH, _text(path))
    return found[-1] == b"true"


def files() -> list[str]:
    """Return cloud.cfg and the files in cloud.cfg.d, lowest priority first."""
    folder = node.path(f"{_MAIN}.d")
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    paths = [_MAIN, *(f"{_MAIN}.d/{name}" for name in names if name.endswith(".cfg"))]
    present = [path for path in paths if os.path.isfile(node.path(path))]
    return present if present and is_ours() else []


def just_over(drop_in_paths: Iterable[str]) -> str:
    """Return the drop-in with -cloud's defaults, which these files beat, or "" if there is none."""
    return next((path for path in drop_in_paths if path.endswith("/10-cloud.toml")), "")


def mentions(key: str) -> bool:
    """Tell whether one of the files has this key, at any depth and outside a comment."""
    pattern = rb"""(?m)^[^#\n]*\b%s["']?\s*:""" % re.escape(key).encode()
    return any(re.search(pattern, text) for text in map(_text, files()) if key.encode() in text)


def _text(path: str) -> bytes:
    with suppress(Failure, OSError):  # Whoever parses the file reports this.
        return limits.read_node_file(path) or b""
    return b""
