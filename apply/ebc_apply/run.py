"""Running the phases: where their settings come from, and what they leave for `status`."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module

from ebc_apply.job import Action, Job
from ebc_core.runtime import files, log, node, report, state
from ebc_core.runtime.entry import output, output_changes
from ebc_core.runtime.errors import Failure
from ebc_core.settings.phases import FILES, PHASES, Phase
from ebc_core.settings.schema.parsing import parse
from ebc_core.settings.schema.settings import Settings
from ebc_core.settings.tree import Table, dotted
from ebc_core.settings.validation import ACTED_ON


def run(
    file: str | None = None, only: str | None = None, dry_run: bool = False, as_json: bool = False
) -> None:
    """`only` names one phase. Without it, all up to the files phase are run."""
    log.level()
    node.timeout()
    phases = [p for p in PHASES if p.name == only] or PHASES[: PHASES.index(FILES) + 1]
    if file is not None:
        from ebc_core.userdata.named_files import load_files  # A boot needs no decoder.

        settings = load_files([file], fetch=True)[1]
        job = Job(parse(settings), _origin(file), dry_run, nullcontext if dry_run else _lock)
        actions = [a for phase in _with_work(phases, settings) for a in _apply(phase, job)]
    elif not state.exists(state.SETTINGS):
        log.info(f"nothing to do: there is no {node.path(state.SETTINGS)}")
        settings, actions = {}, []
    elif dry_run:
        settings = state.delivered_settings() or {}
        job = Job(_parse_delivered(settings), state.SETTINGS, dry_run)
        actions = [a for phase in _with_work(phases, settings) for a in _apply(phase, job)]
    else:
        settings, actions = _boot(phases)
    _report(actions, _left_to_others(settings), dry_run, as_json)


def _with_work(phases: Sequence[Phase], settings: Table) -> list[Phase]:
    """The files phase always runs, since it also takes back what the settings have dropped."""
    return [phase for phase in phases if phase == FILES or phase.has_work(settings)]


def _apply(phase: Phase, job: Job) -> list[Action]:
    """A phase's code is loaded only when it has work."""
    actions: list[Action] = import_module(f"ebc_apply.{phase.name}.phase").apply(job)
    return actions


def _lock() -> AbstractContextManager[None]:
    return files.lock(node.path(state.DIRECTORY))


def _origin(file: str) -> str | None:
    """A name by which a later run knows the same settings file. A stream has none."""
    if file == "-" or not os.path.isfile(file):
        return None
    return os.fsencode(os.path.realpath(file)).decode(errors="replace")


def _boot(phases: Sequence[Phase]) -> tuple[Table, list[Action]]:
    actions = []
    with _lock():
        try:
            settings, job = _delivered(report_in=phases[-1])
            for phase in _with_work(phases, settings):
                with state.recording(phase.report):
                    actions += _apply(phase, job)
                phase.mark_done()
        except (Failure, OSError):
            with suppress(OSError):
                state.request_first_boot()  # So that corrected user data takes effect.
            raise
    return settings, actions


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
    log.info(f"{report.count(len(actions), 'change')} {'to make' if dry_run else 'made'}")
