"""Running the phases: where their settings come from, and what they leave for `status`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress

from ebc_apply.job import LISTED, Action, EndedWithFailures, Interrupted, Job, run_phase
from ebc_core import state
from ebc_core.runtime import files, log, node, report
from ebc_core.runtime.entry import output, output_changes
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.schema.settings import Settings
from ebc_core.schema.validation import ACTED_ON
from ebc_core.settings.tree import Table, dotted
from ebc_core.state import command_records
from ebc_core.state.phases import COMMANDS, FILES, NETWORK, PHASES, Phase


def run(
    *inputs: str,
    only: str | None = None,
    dry_run: bool = False,
    as_json: bool = False,
    retry: bool = False,
) -> None:
    """`inputs` are files of user data. Without any, the delivered settings are applied.

    `only` names one phase. Without it, all up to the files phase are run.
    """
    log.level()
    node.timeout()
    phases = [p for p in PHASES if p.name == only] or PHASES[: PHASES.index(FILES) + 1]
    try:
        with _safe_mode_on_failure() if not (inputs or only or dry_run) else nullcontext():
            settings, actions = _run(phases, inputs, dry_run, retry)
    except Interrupted as interruption:
        message = f"{interruption}; the next boot or run goes on from there"
        if not command_records.is_reboot_pending():
            raise Failure(message) from None
        log.info(f"the machine is going down, so this run has {message}")
        return
    _report(actions, _left_to_others(settings), dry_run, as_json)
    if only is None and COMMANDS.has_work(settings):
        log.info("packages, deferred files and commands are left to `ebc-apply --phase commands`")


def enter_safe_mode() -> None:
    from ebc_apply.safe_mode import switch  # Only a failed boot needs it.

    if actions := switch.enter():
        output_changes(report.columns(actions))


@contextmanager
def _safe_mode_on_failure() -> Iterator[None]:
    """At boot each phase runs by itself, and safe mode has a unit of its own."""
    try:
        yield
    except (Failure, OSError):
        if state.exists(state.ACCESS):
            enter_safe_mode()
        raise


def _is_held_back_by_safe_mode() -> bool:
    """Without safe mode, a failed gather leaves the settings before it to be applied."""
    if not state.exists(state.ACCESS) or state.exists(state.APPLIED):
        return False
    gather = state.read_record(state.RUN_REPORT)
    return gather is not None and gather.get("outcome") != "ok"


def _run(
    phases: Sequence[Phase], inputs: Sequence[str], dry_run: bool, retry: bool
) -> tuple[Table, list[Action]]:
    if inputs:
        from ebc_core.userdata.named_files import load_files  # A boot needs no decoder.
        from ebc_core.userdata.origin import Origin

        settings = load_files(inputs, fetch=True, origin=Origin(on_node=True))[1]
        lock = nullcontext if dry_run else _lock
        job = Job(parse(settings), _origin(inputs), dry_run, lock, retry)
    elif node.is_offline() and list(phases) == [NETWORK]:
        from ebc_apply.network import first

        return {}, first.apply(dry_run)
    elif _is_held_back_by_safe_mode():
        raise Failure(
            "no user data is applied, since the gather has failed; "
            "correct the cause and run `early-boot-config rerun`"
        )
    elif not state.exists(state.SETTINGS):
        log.info(f"nothing to do: there is no {node.path(state.SETTINGS)}")
        return {}, []
    elif dry_run:
        settings = state.delivered_settings() or {}
        job = Job(_parse_delivered(settings), state.SETTINGS, dry_run, retry=retry)
    else:
        return _boot(phases, retry)
    actions = []
    for phase in _with_work(phases, settings):
        with _turn(phase) if phase.runs_commands and not dry_run else nullcontext():
            actions += run_phase(phase, job)
    return settings, actions


def _with_work(phases: Sequence[Phase], settings: Table) -> list[Phase]:
    """The files phase always runs, since it also takes back what the settings have dropped."""
    return [phase for phase in phases if phase == FILES or phase.must_run(settings)]


def _lock() -> AbstractContextManager[None]:
    return files.lock(node.path(state.DIRECTORY))


def _origin(inputs: Sequence[str]) -> str | None:
    """A name by which a later run knows the same settings files. A stream has none."""
    if "-" in inputs or not all(map(os.path.isfile, inputs)):
        return None
    return os.fsencode(" and ".join(map(os.path.realpath, inputs))).decode(errors="replace")


def _boot(phases: Sequence[Phase], retry: bool) -> tuple[Table, list[Action]]:
    actions = []
    with ExitStack() as held:
        held.enter_context(_lock())
        with _first_boot_again_on_failure(phases[-1]):
            settings, job = _delivered(report_in=phases[-1])
        for phase in _with_work(phases, settings):
            _check_earlier_phases(phase, settings)
            with _first_boot_again_on_failure(phase):
                if phase.runs_commands:
                    held.close()
                    actions += _run_commands(phase, job._replace(lock=_lock, retry=retry), settings)
                    held.enter_context(_lock())
                else:
                    with state.recording(phase.report):
                        actions += _apply_delivered(phase, job)
                    phase.mark_done(settings)
            if phase.runs_commands and state.read_settings() != settings:
                log.warn("the settings have changed meanwhile, so this run ends here")
                break
    return settings, actions


def _apply_delivered(phase: Phase, job: Job) -> list[Action]:
    """Other settings than the delivered ones do not end safe mode, and replace no earlier ones."""
    if phase == FILES and state.exists(state.SAFE_MODE):
        from ebc_apply.safe_mode import switch

        actions = switch.leave_through(lambda: run_phase(phase, job), job.settings)
    else:
        actions = run_phase(phase, job)
    if phase == FILES and any(map(state.exists, (state.EARLIER_SETTINGS, state.LEFTOVERS))):
        from ebc_apply.files import dropped

        dropped.note(job.settings)
    return actions


@contextmanager
def _first_boot_again_on_failure(phase: Phase) -> Iterator[None]:
    """So that corrected user data takes effect. A command cannot undo a first boot that worked."""
    try:
        yield
    except (Failure, OSError):
        if phase != COMMANDS and not (phase.runs_commands and state.exists(state.APPLIED)):
            with suppress(OSError):
                state.request_first_boot()
        raise


def _check_earlier_phases(phase: Phase, settings: Table) -> None:
    for earlier in _with_work(PHASES[: PHASES.index(phase)], settings):
        last_run = state.read_record(earlier.report)
        # The commands count on the files, so for them it is not enough that nothing has failed.
        is_needed = phase == COMMANDS and node.is_live() and earlier.has_work(settings)
        if last_run.get("outcome") != "ok" if last_run else is_needed:
            raise Failure(
                f"the {phase.name} phase is not run, since the {earlier.name} phase has not "
                "succeeded; see `early-boot-config status`, mend the cause and run `ebc-apply`"
            )


def _run_commands(phase: Phase, job: Job, settings: Table) -> list[Action]:
    """A command may gather again or reset the node. This run's outcome then no longer counts."""
    steps, has_ended = list[object](), False
    with _turn(phase):
        try:
            with state.recording(phase.report, boot=command_records.boot_id(), steps=steps):
                actions = run_phase(phase, job._replace(note_step=steps.append))
            has_ended = True
        except EndedWithFailures:
            has_ended = True
            raise
        finally:
            with _lock():
                if (delivered := state.read_settings()) is None:
                    command_records.forget(phase)
                if delivered != settings:
                    files.remove(node.path(phase.report, follow=False))
                elif has_ended:
                    phase.mark_done(settings)
    return actions


def _turn(phase: Phase) -> AbstractContextManager[None]:
    """Runs of a phase with commands take turns."""
    if command_records.is_inside(phase):
        raise Failure(f"a command cannot run the {phase.name} phase, which is waiting for it")
    files.make_directory(node.path(state.DIRECTORY), 0o700)
    return files.lock(node.path(command_records.folder(phase)))


def _delivered(report_in: Phase) -> tuple[Table, Job]:
    try:
        settings = state.delivered_settings() or {}
        return settings, Job(_parse_delivered(settings), state.SETTINGS, dry_run=False)
    except (Failure, OSError):
        with state.recording(report_in.report):  # `status` must show this as a failed apply.
            raise


def _parse_delivered(settings: Table) -> Settings:
    try:
        return parse(settings)
    except Failure as failure:  # The gather has validated what it wrote.
        raise state.damaged(state.SETTINGS, str(failure)) from None


def _left_to_others(settings: Table) -> list[str]:
    left = [
        dotted([key]) for key in settings if key not in (*ACTED_ON, "platform") or key == "cluster"
    ]
    for key in ("network", "kernel"):
        ours = getattr(Settings(), key).__struct_fields__
        left += [dotted([key, inner]) for inner in settings.get(key, ()) if inner not in ours]
    return sorted(left)


def _report(actions: list[Action], left: list[str], dry_run: bool, as_json: bool) -> None:
    show = output if dry_run else output_changes
    if as_json:
        changes = [action._asdict() for action in actions]
        show(report.as_json({"dry_run": dry_run, "changes": changes, "left_to_others": left}))
    elif actions:
        show(report.columns(actions))
    if left:
        log.info(f"left to other programs: {', '.join(left)}")
    count = sum(action.action != LISTED for action in actions)
    log.info(f"{report.count(count, 'change')} {'to make' if dry_run else 'made'}")
