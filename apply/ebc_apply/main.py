"""The executable. A boot passes at most --phase, and does not pay for loading click."""

import sys

from ebc_core.runtime import entry
from ebc_core.settings.phases import PHASES


def main() -> None:
    entry.run(_start)


def _start() -> None:
    phase = next((p.name for p in PHASES if sys.argv[1:] == ["--phase", p.name]), None)
    if entry.needs_click() and not phase:
        from ebc_apply.cli import cli

        cli()
    else:
        from ebc_apply.run import run

        run(only=phase)
