"""The executable. A boot passes no arguments, and so does not pay for loading click."""

import signal

from ebc_core.runtime import entry


def main() -> None:
    # Unwind as for Ctrl-C, so that no provider outlives us.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    entry.run(_start)


def _start() -> None:
    if entry.needs_click():
        from ebc_cli.cli import cli

        cli()
    else:
        from ebc_orchestrator import later_boot
        from ebc_orchestrator.discover import Choice

        if later_boot.is_in_the_unit():
            later_boot.gather_at_a_boot(Choice())
        else:
            from ebc_orchestrator.run import gather_and_deliver

            gather_and_deliver(Choice())
