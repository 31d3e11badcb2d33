"""Settings that are valid, and whose commands, units or texts would not do what was meant."""

import itertools
import posixpath
import re
import shutil
import subprocess
from collections.abc import Iterator
from typing import Any

from ebc_cli import unit_syntax
from ebc_core.net.options import is_secret
from ebc_core.settings import source_facts
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, dotted, lookup

_MOST = 100
_OPERATORS = ("|", "||", "&&", ">", ">>", "2>&1")
_SHELL = re.compile(r"#![ \t]*(?:/usr/bin/env[ \t]+|/\S*/)(sh|dash|bash)(?!\S)")
_UNIT_FILE = re.compile(
    r"/(?:etc|run|lib|usr/lib|usr/local/lib)/systemd/system/"
    r"([^/]+\.(?:service|socket|mount|timer|path|target))(?:\.d/[^/]+\.conf)?"
)


def find(settings: Table) -> Iterator[InvalidSetting]:
    """Return a warning for each mistake. It names its key, so that the line can be found."""
    found = (
        InvalidSetting(f"{dotted(('settings', *path))} {predicate}", ("settings", *path))
        for path, value in _values((), settings)
        if path[0] != "platform"
        for predicate in _faults(path, value, settings)
    )
    return itertools.islice(found, _MOST)


def _values(path: KeyPath, value: Any) -> Iterator[tuple[KeyPath, Any]]:
    """Yield each list and each text, with its key."""
    if isinstance(value, str | list):
        yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values((*path, key), item)


def _faults(path: KeyPath, value: Any, settings: Table) -> Iterator[str]:
    is_template = False
    match path, value:
        case ("provision", "commands", _, "run") | ("provision", "power", "condition"), list():
            yield from _of_arguments(value)
        case ("cluster", *_, str(key)), list() if key.endswith("-command"):
            yield from _of_arguments(value)
        case ("provision", "commands", _, "script") | ("provision", "power", "condition"), str():
            script = value.removeprefix("\ufeff").lstrip().replace("\r\n", "\n")
            yield from _of_script(script if script.startswith("#!") else f"#!/bin/sh\n{script}")
        case ("provision", "units", str(unit), "contents" | "dropins", *_), str():
            yield from unit_syntax.faults(unit, value)
        case ("provision", "files", str(file), "contents" | "append" as field, *rest), str():
            is_text = all(isinstance(key, int) for key in rest)
            is_template = is_text and lookup(settings, "provision", "files", file, "template")
            if field == "contents" and is_text:
                yield from _of_script(value)
                if unit_file := _UNIT_FILE.fullmatch(posixpath.normpath(file)):
                    yield from unit_syntax.faults(unit_file[1], value)
        case ("cluster", "token" | "datastore", *_), str():
            yield from _of_cluster_secret(value, settings)
    if isinstance(value, str) and not is_template:
        is_source = source_facts.is_source(str(path[-1]), value) or is_secret(value)
        is_report_url = path == ("provision", "report", "url")
        yield from _of_placeholders(value, has_facts=is_source or is_report_url)


def _of_cluster_secret(source: str, settings: Table) -> Iterator[str]:
    is_blocked = any(
        "metadata-block" in name for name, _ in entries(settings, "provision", "commands")
    )
    if is_blocked and is_secret(source) and not source.startswith("credential:"):
        yield (
            "is read by each command, but disable_ec2_metadata hides the machine's identity; "
            "write the secret to a file, and give that as file:///PATH"
        )


def _of_arguments(words: list[str]) -> Iterator[str]:
    if words and re.match(r"[^\s/]+\s|/\S+\s+[-/]|/\S*bin/\S+\s", words[0]):
        yield "names a program with a space in it; make each word an item of its own"
    elif operator := next((word for word in words if word in _OPERATORS), None):
        yield f"passes {operator} to the program, since no shell reads it; use a script"


def _of_script(text: str) -> Iterator[str]:
    """Have this machine's shell parse the text. With -n, it runs none of it."""
    named = _SHELL.match(text)
    if not named or not (shell := shutil.which(named[1])):
        return
    options = ["-n", "-O", "extglob"] if named[1] == "bash" else ["-n"]
    data = text.encode(errors="replace")
    done = subprocess.run([shell, *options], input=data, capture_output=True, env={})
    if done.returncode > 0 and (error := re.search(rb": (?:line )?(\d+): ", done.stderr)):
        lines = text.split("\n")[: int(error[1]) - 1]
        # What follows an `exit` may be an installer's payload, which the shell never reads.
        if not any(re.fullmatch(r"exit( \S+)?", line) for line in lines):
            yield f"has a syntax error for {named[1]}, by line {int(error[1])} of the script"
    # A list in `runcmd` becomes a line of quoted words.
    if re.search(r"(?m)(?<!\\\n)^'[\w./-]+ [^'\n]*'$", text.partition("<<")[0]):
        yield "runs a program with a space in its name; in a list, make each word an item"


def _of_placeholders(text: str, has_facts: bool) -> Iterator[str]:
    if not has_facts and (found := re.search(r"(?<![$\w])\{platform\.[\w.-]{1,60}\}", text)):
        yield f"keeps {found[0]} as it is; only a file's text with template = true is filled in"
    if found := re.search(r"\{\{-? *(v1|ds)\.", text):
        yield f"keeps {{{{ {found[1]}.… }}}} as it is; a template starts with `## template: jinja`"
