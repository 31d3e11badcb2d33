"""A provider's `# ebc-` lines, which say when it is worth starting and what it gives."""

import fnmatch
import os
import re
from collections import namedtuple
from collections.abc import Sequence

from ebc_core.runtime import etc_cloud, node
from ebc_core.runtime.errors import Failure

PLATFORM_VARIABLE = "EARLY_BOOT_CONFIG_PLATFORM"
# The file names of the providers that the orchestrator starts in this run, with "/" between them.
STARTED_VARIABLE = "EARLY_BOOT_CONFIG_STARTED"

# Not typing.NamedTuple: every provider loads this module, and `typing` is slow to import.
Condition = namedtuple("Condition", ("kind", "argument"))
Header = namedtuple("Header", ("conditions", "runs_offline", "role"))
ROLES = ("image", "facts")
NOT_YET = 75  # EX_TEMPFAIL. A provider that exits with it is started again.

_HEAD = 1024
# Each kind, with a pattern for its argument and an example of a whole condition.
_KINDS = {
    "dmi": (r"\w+=\S.*", "dmi sys_vendor=Acme*"),
    "file": (r"/[^\0]*", "file /etc/acme/*"),
    "cmdline": (r"\S+", "cmdline acme=*"),
    "env": (r"[A-Za-z_]\w*", "env ACME_URL"),
    "platform": (r"[\w.-]+", "platform acme"),
    "credential": (r"[^/\s\0]+", "credential acme.user-data"),
    "cloud-cfg": (r"[\w-]+", "cloud-cfg Acme"),
}


def read(path: str) -> Header:
    """Return what the lines that start in a provider's first 1 KiB say about it."""
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD - 1) + file.readline(4 * _HEAD)
    except PermissionError:
        head = b""  # A compiled program may be run without being readable.
    found, runs_offline, role = [], False, None
    for number, line in enumerate(head.decode(errors="replace").split("\n"), 1):
        if not (marked := re.match(r"(?i)\s*#+\s*ebc[-_](when|offline|role)\b(.*)", line)):
            continue
        kind, rest, place = marked[1].lower(), marked[2], f"{path}, line {number}"
        if kind == "when":
            found.append(_parse(rest, place))
        elif kind == "offline":
            runs_offline |= not rest.strip()
        elif (role := rest.removeprefix(":").strip()) not in ROLES:
            raise Failure(f"{place}: write `# ebc-role:` and then one of {', '.join(ROLES)}")
    return Header(found, runs_offline, role)


def _parse(text: str, place: str) -> Condition:
    kind, argument = [*text.removeprefix(":").strip().split(None, 1), "", ""][:2]
    if not text.startswith(":") or kind not in _KINDS:
        raise Failure(f"{place}: write `# ebc-when:` and then one of {', '.join(_KINDS)}")
    pattern, example = _KINDS[kind]
    if not re.fullmatch(pattern, argument):
        raise Failure(f"{place}: a {kind} condition looks like `# ebc-when: {example}`")
    return Condition(kind, argument)


def reason_to_skip(conditions: Sequence[Condition]) -> str | None:
    """Why a provider need not be started, or None if it has no condition or one holds."""
    if not conditions or any(map(holds, conditions)):
        return None
    arguments: dict[str, list[str]] = {}
    for kind, argument in conditions:
        arguments.setdefault(kind, []).append(argument)
    sentences = {
        "dmi": "DMI does not show {}",
        "file": "there is no {}",
        "cmdline": "the kernel command line has no {}",
        "env": "{} is not set",
        "credential": "systemd has passed no credential {}",
        "cloud-cfg": "/etc/cloud has no key {}",
        "platform": f"set {PLATFORM_VARIABLE}={{}} to look anyway",
    }
    return "; ".join(
        sentence.format(" or ".join(arguments[kind]))
        for kind, sentence in sentences.items()
        if kind in arguments
    )


def holds(condition: Condition) -> bool:
    kind, argument = condition
    if kind == "dmi":
        field, _, pattern = argument.partition("=")
        return bool(value := node.dmi(field)) and _matches(value, pattern)
    if kind == "cmdline":
        return any(_matches(word, argument) for word in node.kernel_arguments())
    if kind == "cloud-cfg":
        return etc_cloud.mentions(argument)
    if kind == "env":
        return bool(os.environ.get(argument))
    if kind == "platform":
        return is_named_platform(argument)
    if kind == "credential":
        folder = os.environ.get("CREDENTIALS_DIRECTORY")
        return bool(folder) and os.path.lexists(f"{folder}/{argument}")
    try:
        return _any_file(argument)
    except OSError:
        return True  # A broken source must not pass for an absent one: its provider will say why.


def is_named_platform(name: str) -> bool:
    return os.environ.get(PLATFORM_VARIABLE, "").lower() == name.lower()


def _matches(text: str, pattern: str) -> bool:
    """A glob. Compiling one is slow, and the text before its first wildcard rules most out."""
    return text.startswith(re.split(r"[*?[]", pattern)[0]) and fnmatch.fnmatchcase(text, pattern)


def _any_file(pattern: str) -> bool:
    """Tell whether any path matches. `glob` would follow links out of the root and hide errors."""
    paths = [""]
    for part in filter(None, pattern.split("/")):
        if re.search(r"[*?[]", part):
            paths = [f"{p}/{name}" for p in paths for name in _names(p) if _matches(name, part)]
        else:
            paths = [f"{path}/{part}" for path in paths]
    return any(map(_exists, paths))


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(node.path(folder or "/"))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _exists(path: str) -> bool:
    try:
        os.lstat(node.path(path or "/", follow=False))
    except FileNotFoundError:
        return False
    return True
