"""`rerun`: the steps of a first boot once more, without the reboot."""

import signal
import subprocess
from contextlib import suppress

from ebc_cli import apply_command, units
from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.entry import output_changes
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_core.state import command_records, consumers, records
from ebc_core.state.phases import COMMANDS, FILES, PHASES
from ebc_orchestrator.boot import boot


def rerun(variant: str | None, folder: str | None) -> None:
    for phase in PHASES:
        if phase.runs_commands and command_records.is_running(phase):
            raise Failure(
                f"the {phase.name} phase is still running, so nothing was changed; "
                "run this when it has ended, and not from one of its commands"
            )
    # The new network may end the SSH session that we run in. An ignored signal would be inherited.
    signal.signal(signal.SIGHUP, lambda *_: None)
    has_units, had_failed = units.are_installed(), not state.exists(state.APPLIED)
    try:
        if has_units and not (variant or folder):
            units.gather()
        else:
            boot(variant, folder)
        _apply_phases(has_units)
    except BadUsage:
        raise
    except (Failure, OSError):
        _after_a_failure()
        raise
    if has_units:
        units.finish_the_boot(had_failed)
        if state.exists(COMMANDS.due_marker):
            log.info("the commands run in the background; `early-boot-config status --wait` waits")
    elif state.exists(COMMANDS.due_marker):
        _apply("--phase", COMMANDS.name)
    if consumers.is_installed("apply"):
        _apply("--summary")  # Whoever has lost their login should learn it while still logged in.


def _apply_phases(has_units: bool) -> None:
    settings, sent_to_api = state.read_settings() or {}, records.read_delivery().sent_to_api
    if not consumers.is_installed("apply"):
        if consumers.needed_phases(settings, sent_to_api):
            raise Failure("the settings have been gathered, but ebc-apply is not installed")
        return
    for phase in PHASES[: PHASES.index(FILES)]:
        if state.exists(phase.due_marker):
            _apply("--phase", phase.name)
    if has_units:
        units.prepare_cluster()
    _apply("--phase", FILES.name)


def _after_a_failure() -> None:
    if state.exists(state.APPLIED):
        log.info("the settings that were applied before stay in force")
    elif state.exists(state.ACCESS) and consumers.is_installed("apply"):
        with suppress(Failure):  # It has said why, and the first failure is the one to report.
            _apply("--safe-mode")


def _apply(*arguments: str) -> None:
    """In a session of its own, so that it goes on when the terminal is lost."""
    done = subprocess.run(
        [apply_command.find(), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    if changes := done.stdout.decode(errors="replace").rstrip("\n"):
        with suppress(OSError):
            output_changes(changes)
    if done.returncode:
        raise Failure(f"`ebc-apply {' '.join(arguments)}` has failed")
