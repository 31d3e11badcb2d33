"""Writes a man page and shell completions for each of pyproject.toml's commands.

Usage: manuals.py DATADIR, in the source tree. The script `PACKAGE.main:main` is described by the
click command `PACKAGE.cli:cli`, whose module must import with only click installed.
"""

import importlib
import inspect
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

import click
from click.shell_completion import get_completion_class

_COMPLETIONS = {
    "bash": "bash-completion/completions/{}",
    "fish": "fish/vendor_completions.d/{}.fish",
    "zsh": "zsh/site-functions/_{}",
}


def man_page(name: str, command: click.Command, version: str, others: list[str]) -> str:
    summary = command.get_short_help_str(200).rstrip(".")
    context = click.Context(command, info_name=name)
    lines = [
        f'.TH {_roff(name.upper())} 8 "" "early-boot-config {version}"',
        *(".nh", ".ad l"),
        *(".SH NAME", _roff(f"{name} - {summary[:1].lower()}{summary[1:]}")),
        *(".SH SYNOPSIS", _roff(_usage(context))),
        *(".SH DESCRIPTION", *_paragraphs(command)),
        *(".SH OPTIONS", *_options(context)),
    ]
    if commands := list(_commands(context)):
        lines += [".SH COMMANDS", *commands]
    lines += [".SH EXIT STATUS", "0 when done, 1 on failure, 2 for bad usage.", ".SH SEE ALSO"]
    lines += [f".BR {_roff(other)} (8)," for other in others]
    return "\n".join([*lines, _roff("/usr/share/doc/early-boot-config/"), ""])


def _commands(parent: click.Context) -> Iterator[str]:
    for name, command in getattr(parent.command, "commands", {}).items():
        if not command.hidden:
            context = click.Context(command, parent, name)
            yield from (f".SS {_roff(_usage(context))}", *_paragraphs(command), *_options(context))
            yield from _commands(context)


def _usage(context: click.Context) -> str:
    return " ".join([context.command_path, *context.command.collect_usage_pieces(context)])


def _paragraphs(command: click.Command) -> Iterator[str]:
    text = f"{inspect.cleandoc(command.help or '')}\n\n{command.epilog or ''}".strip()
    for number, paragraph in enumerate(text.split("\n\n")):
        if number:
            yield ".PP"
        if paragraph.startswith("\b\n"):  # click's mark for lines to keep as they are.
            yield from (".nf", _roff(paragraph[2:]), ".fi")
        else:
            yield _roff(paragraph)


def _options(context: click.Context) -> Iterator[str]:
    """A subcommand's list leaves out what its parent's has."""
    inherited = _records(context.parent) if context.parent else []
    for flags, meaning in _records(context):
        if (flags, meaning) not in inherited:
            yield from (".TP", f"\\fB{_roff(flags)}\\fR", _roff(meaning))


def _records(context: click.Context) -> list[tuple[str, str]]:
    parameters = context.command.get_params(context)
    return [record for each in parameters if (record := each.get_help_record(context))]


def _roff(text: str) -> str:
    return re.sub(r"(?m)^(?=[.'])", r"\\&", text.replace("\\", "\\e").replace("-", "\\-"))


def completion(name: str, command: click.Command, shell: str) -> str:
    generator = get_completion_class(shell)
    assert generator
    return generator(command, {}, name, f"_{name}_COMPLETE".replace("-", "_").upper()).source()


def main(datadir: Path) -> None:
    project = tomllib.loads(Path("pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    sys.path[:0] = [str(Path(package).parent) for package in packages]
    version = importlib.import_module("ebc_core").__version__
    scripts = project["project"]["scripts"]
    for name, entry_point in scripts.items():
        command = importlib.import_module(f"{entry_point.rpartition('.')[0]}.cli").cli
        files = {path: completion(name, command, shell) for shell, path in _COMPLETIONS.items()}
        files["man/man8/{}.8"] = man_page(name, command, version, sorted(set(scripts) - {name}))
        for pattern, text in files.items():
            path = datadir / pattern.format(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
