"""The flags that the commands have in common."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click

from ebc_core import __version__
from ebc_core.runtime import log, node

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _flag_for_variable(
    flag: str, variable: str, check: Callable[[], object], **settings: Any
) -> Callable[[_Command], _Command]:
    """A flag that sets its environment variable, and so works before or after a subcommand."""

    def export(context: click.Context, _: click.Parameter, value: object) -> None:
        if value is not None and not context.resilient_parsing:
            context.meta[flag] = os.environ[variable] = str(value)
            check()

    settings["help"] += f" Also {variable}."
    return click.option(flag, callback=export, expose_value=False, **settings)


def root(command: _Command) -> _Command:
    return _flag_for_variable(
        "--root",
        node.ROOT_VARIABLE,
        node.root,
        type=click.Path(file_okay=False),
        metavar="DIR",
        help="Act on the tree under DIR, not on this machine.",
    )(command)


def timeout(meaning: str) -> Callable[[_Command], _Command]:
    return _flag_for_variable(
        "--timeout",
        node.TIMEOUT_VARIABLE,
        node.timeout,
        metavar="SECONDS",
        help=f"{meaning} (default 300).",
    )


def identity(command: _Command) -> _Command:
    return _flag_for_variable(
        "--identity",
        node.IDENTITY_VARIABLE,
        lambda: None,
        type=click.Path(exists=True, dir_okay=False),
        metavar="FILE",
        help="Open encrypted user data with this identity file of age, or private SSH key.",
    )(command)


def files_dir(command: _Command) -> _Command:
    return click.option(
        "--files-dir",
        type=click.Path(exists=True, file_okay=False),
        metavar="DIR",
        help="The folder of a Butane config's local files (default: the config's own).",
    )(command)


def seed(command: _Command) -> _Command:
    """What a NoCloud seed holds beside the user data."""
    command = click.option(
        "--ssh-key",
        "ssh_keys",
        multiple=True,
        metavar="FILE",
        help="A file of public keys, or one key itself, for the default user. May be repeated.",
    )(command)
    command = click.option("--hostname", metavar="NAME", help="The seed's host name.")(command)
    return click.option(
        "--network-config",
        type=click.Path(dir_okay=False),
        help="The seed's network, in version 1 or 2.",
    )(command)


def common(command: _Command) -> _Command:
    """--log-level, --version and --help."""
    command = click.help_option("-h", "--help")(command)
    command = click.version_option(__version__, message="%(prog)s %(version)s")(command)
    return _flag_for_variable(
        "--log-level",
        log.VARIABLE,
        log.level,
        type=click.Choice(log.LEVELS, case_sensitive=False),
        help="How much to log (default info).",
    )(command)


def report_format(command: _Command) -> _Command:
    """--format text|json, passed to the command as `as_json`."""
    return click.option(
        "--format",
        "as_json",
        type=click.Choice(["text", "json"], case_sensitive=False),
        default="text",
        callback=lambda _context, _parameter, value: value == "json",
        help="Print the report as text (default) or JSON.",
    )(command)
