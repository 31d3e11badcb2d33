"""The executable. A boot passes no arguments, and so does not pay for loading click."""

from ebc_core.runtime import entry


def main() -> None:
    entry.run(_start)


def _start() -> None:
    if entry.needs_click():
        from ebc_apply.cli import cli

        cli()
    else:
        from ebc_apply.run import run

        run()
