"""What the translators of cloud-init's modules share: packages, files, and one script each.

Only root can read a script, but anyone can read a command line. So a secret leaves a script through
`piped`, since `printf` is part of the shell, and is never a program's argument.
"""

import json
import posixpath
import re
import shlex
import zlib
from collections.abc import Iterable
from typing import Any

from ebc_core.runtime import node
from ebc_core.settings.tree import Table, clean_path, lookup
from ebc_core.userdata.formats.cloud_config import order
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import Context, Piece

# A shell function for a Python program that takes a secret only as an argument.
PRIVATELY = """\
privately() {
    program=$(command -v "$1") && python=$(sed -n '1s/^#!\\(.*python\\)/\\1/p' "$program") || :
    [ -n "${python-}" ] || { echo "$1 is missing, or is not a Python program" >&2; return 127; }
    shift
    printf '%s\\0' "$program" "$@" | $python -c 'import os, runpy, sys
sys.argv = [os.fsdecode(word) for word in sys.stdin.buffer.read().split(b"\\0")[:-1]]
runpy.run_path(sys.argv[0], run_name="__main__")'
}"""


class Module:
    """The settings that one module becomes. `name` is one of those in `order`."""

    def __init__(self, name: str, source: Value, out: Translation) -> None:
        self._name, self._source, self._out = name, source, out
        self._checksum = 0

    def install(self, packages: Iterable[str], unless: str = "", verb: str = "install") -> None:
        """Install packages ahead of the script, unless the machine has the program `unless`."""
        if names := list(packages):
            self.command(verb, install=names, unless=unless)

    def file(self, source: Value, path: str, text: str, is_secret: bool = False) -> None:
        path = posixpath.normpath(clean_path(f"/{path}"))
        if lookup(self._out.provision, "files", path) is not None:
            line = self._out.sources["files", path].line
            source.warn(f"replaces the file that line {line} writes; keep one")
        file = {"contents": text} | ({"mode": 0o600} if is_secret else {})
        self._out.put(self._source, "files", path, to=file)
        self._out.sources["files", path] = source
        self._checksum = zlib.crc32(f"{path}\n{text}".encode(errors="replace"), self._checksum)

    def script(self, *lines: str, verb: str = "set-up", every_boot: bool = False) -> None:
        """Run shell lines up to the first that fails. Empty ones are left out."""
        if self._checksum:  # A command with other text runs again.
            lines = (f"# It follows files with the checksum {self._checksum:08x}.", *lines)
        text = "".join(f"{line}\n" for line in ("#!/bin/sh", "set -e", *lines) if line)
        if "\0" in text:
            raise self._source.error("holds a NUL character, which a shell cannot read")
        self.command(verb, script=text, every_boot=every_boot)

    def command(self, verb: str, **fields: Any) -> None:
        """Add a command. Those of a module run in the order of their verbs."""
        name, common = order.of_module(self._name, verb)
        given = {key.replace("_", "-"): value for key, value in fields.items() if value}
        self._out.put(self._source, "commands", name, to=common | given)


def fields_of(config: Fields, key: str, *known: str) -> Fields:
    """Return the fields of a module's key. There are none if it is false."""
    value = config[key]
    return Fields(value) if value.raw is False else value.fields(*known, top_level=config.known)


def words(*given: str) -> str:
    """Return a shell line of these words, without those that are empty."""
    return shlex.join(filter(None, given))


def option(name: str, value: Value, prefix: str = "--") -> str:
    """Return --NAME=VALUE, or "" if there is no value."""
    return f"{prefix}{name}={value.text()}" if value.text() else ""


def piped(text: str) -> str:
    """Return the start of a shell line that sends `text` on."""
    return f"printf %s {shlex.quote(text)}"


def writing(text: str, file: str, mode: int = 0o644) -> str:
    """Return a shell line that writes `text` to a new file. `file` is a word of the shell."""
    return f"install -D -m {mode:o} /dev/null {file}; {piped(text)} >{file}"


def each_of(lines: Iterable[str]) -> list[str]:
    """Return a script's last lines, which run each of these in a subshell, and fail if any did."""
    tried = [f"(eval {shlex.quote(line)}) || failed=$?" for line in lines]
    return ["set +e; failed=0", *tried, "exit $failed"] if tried else []


def plain(value: Value) -> Any:
    """Return a value as plain data, for a file in YAML or JSON."""
    if value.is_mapping:
        return {key: plain(item) for key, item in value.entries().items()}
    if value.is_list:
        return list(map(plain, value.all_items()))
    return value.text() if isinstance(value.raw, bytes) else value.raw


def rendered(template: Value, variables: Table, out: Translation) -> str:
    """Return a text that may start with `## template: jinja`, as it is with these variables."""
    text = template.text()
    if not (header := re.match(r"(?i)\s*## *template: *(jinja|basic)[^\n]*\n?", text)):
        return text
    if header[1].lower() == "basic":
        return text[header.end() :]
    from ebc_core.userdata.envelopes.template import read  # Jinja is slow to load.

    given = "".join(f"{{% set {name} = {json.dumps(item)} %}}" for name, item in variables.items())
    data = f"{given}\n{text[header.end() :]}".encode(errors="replace")
    context = Context(False, Origin(on_node=True))  # It gets no facts, and no examples of any.
    context.budget = out.context.budget
    with context.closing:
        return read(Piece(f"the template at {template.place}", data), context)[0].text()


def is_for(value: Value, out: Translation, *families: str) -> bool:
    """Tell whether a key is for this distribution, and warn if not. Off the node, any is."""
    release = node.os_release() if out.context.origin.on_node else {}
    own = [*release.get("ID", "").split(), *release.get("ID_LIKE", "").split()]
    if is_other := bool(own) and set(own).isdisjoint(families):
        value.ignore(f"it is only for {' and '.join(families)}, and this is {own[0]}")
    return not is_other
