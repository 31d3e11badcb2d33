"""The executable. A boot does not pay for loading click, and nor does a plain list of files."""

import sys

from ebc_core.runtime import entry


def main() -> None:
    entry.run(_start)


def _start() -> None:
    arguments = sys.argv[1:]
    if arguments == ["--boot"]:
        from ebc_apply.boot import as_a_unit

        as_a_unit()
    elif entry.is_completing() or any(word.startswith("-") for word in arguments):
        from ebc_apply.cli import cli

        cli()
    else:
        from ebc_apply.run import run

        run(*arguments)
