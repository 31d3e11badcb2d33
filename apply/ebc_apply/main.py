"""The executable. A boot passes no arguments, and so does not pay for loading click."""

import sys

from ebc_core.runtime import entry


def main() -> None:
    if sys.argv[1:]:
        from ebc_apply.cli import cli

        entry.run(cli)
    else:
        from ebc_apply.run import run

        entry.run(run)
