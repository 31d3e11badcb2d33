"""`ebc-apply` by hand: the phases on the delivered settings, or on files of user data."""

import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress

from ebc_apply.job import Action, Interrupted, Job, run_phase, show_changes
from ebc_core import state
from ebc_core.runtime import log, node, report
from ebc_core.runtime.entry import output, output_changes
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.schema.settings import Settings
from ebc_core.schema.validation import ACTED_ON
from ebc_core.settings.tree import Table, dotted
from ebc_core.state import command_records, in_force
from ebc_core.state.phases import BEFORE_LOGINS, COMMANDS, FILES, PHASES, Phase


def run(
    *inputs: str,
    only: str | None = None,
    dry_run: bool = False,
    as_json: bool = False,
    retry: bool = False,
) -> None:
    """Apply the files of user data in `inputs` or, without any, the delivered settings.

    `only` names one phase. Without it, all up to the files phase are run.
    """
    log.level()
    node.timeout()
    phases = [p for p in PHASES if p.name == only] or BEFORE_LOGINS
    try:
        with log.without_repeats():
            if inputs:
                settings, actions = _apply_files(inputs, phases, dry_run, retry)
            else:
                settings, actions = _apply_delivered(phases, dry_run, retry)
    except Interrupted as interruption:
        interruption.conclude()
        return
    left = _left_to_others(settings)
    if as_json:
        changes = [action._asdict() for action in actions]
        document = report.as_json({"dry_run": dry_run, "changes": changes, "left_to_others": left})
        (output if dry_run else output_changes)(document)
    if left:
        log.info(f"left to other programs: {', '.join(left)}")
    show_changes(actions, dry_run, only_count=as_json)
    if only is None and COMMANDS.has_work(settings):
        log.info("packages, deferred files and commands are left to `ebc-apply --phase commands`")


def enter_safe_mode(for_good: bool = True) -> None:
    from ebc_apply.delivered import give_a_way_in  # Files of user data need neither.
    from ebc_orchestrator.discover import Choice

    with log.without_repeats():
        if actions := give_a_way_in(Choice(), for_good):
            output_changes(report.columns(actions))


def _apply_files(
    inputs: Sequence[str], phases: Sequence[Phase], dry_run: bool, retry: bool
) -> tuple[Table, list[Action]]:
    from ebc_core.userdata.named_files import load_files  # The delivered settings need no decoder.
    from ebc_core.userdata.origin import Origin

    settings = load_files(inputs, fetch=True, origin=Origin(on_node=True, is_trusted=True))[1]
    return settings, _unrecorded(
        phases, settings, Job(parse(settings), _origin(inputs), dry_run, retry)
    )


def _apply_delivered(
    phases: Sequence[Phase], dry_run: bool, retry: bool
) -> tuple[Table, list[Action]]:
    from ebc_apply import delivered  # Files of user data leave no reports.

    has_settings = state.exists(state.SETTINGS)
    try:
        with state.turn() if has_settings and not dry_run else nullcontext():
            if not (given := delivered.load(phases[-1], dry_run, retry)):
                return {}, []
            if dry_run:
                return given.settings, _unrecorded(phases, given.settings, given.job)
            return given.settings, [action for phase in phases for action in given.run(phase)]
    except (Failure, OSError):
        has_safe_mode = len(phases) > 1 and state.exists(state.ACCESS)
        if not dry_run and (has_safe_mode or in_force.is_being_replaced()):
            enter_safe_mode(for_good=False)
        raise


def _unrecorded(phases: Sequence[Phase], settings: Table, job: Job) -> list[Action]:
    """Run phases without a report or a marker, since this is no step of a boot."""
    actions = []
    for phase in (each for each in phases if each.must_run(settings)):
        with (
            command_records.one_at_a_time(phase)
            if phase.runs_commands and not job.dry_run
            else nullcontext()
        ):
            actions += run_phase(phase, job)
        if phase == FILES and job.origin and _may_concern_access(job):
            from ebc_apply.files import gifts  # Slow to load.

            with job.lock():
                actions += gifts.note(job)
    return actions


def _may_concern_access(job: Job) -> bool:
    """Tell whether these files of user data give access, or any did before."""
    from ebc_core.state import given  # The files phase has loaded it.

    has_logins = any(map(job.settings.provision.has, ("accounts", "ssh")))
    with suppress(Failure):
        return has_logins or bool(given.read().by_files)
    return True


def _origin(inputs: Sequence[str]) -> str | None:
    """Return a name by which a later run knows the same settings files. A stream has none."""
    if "-" in inputs or not all(map(os.path.isfile, inputs)):
        return None
    return os.fsencode(" and ".join(map(os.path.realpath, inputs))).decode(errors="replace")


def _left_to_others(settings: Table) -> list[str]:
    left = [
        dotted([key]) for key in settings if key not in (*ACTED_ON, "platform") or key == "cluster"
    ]
    for key in ("network", "kernel"):
        ours = getattr(Settings(), key).__struct_fields__
        left += [dotted([key, inner]) for inner in settings.get(key, ()) if inner not in ours]
    return sorted(left)
