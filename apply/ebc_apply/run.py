"""Where the settings come from, and what a run leaves for `status` and the next boot."""

import os
from contextlib import suppress

from ebc_apply.steps import Action, apply
from ebc_core.runtime import files, log, node, report, state
from ebc_core.runtime.entry import output, output_changes
from ebc_core.runtime.errors import Failure
from ebc_core.settings.schema.parsing import parse
from ebc_core.settings.schema.settings import Settings
from ebc_core.settings.tree import Table, dotted
from ebc_core.settings.validation import ACTED_ON
from ebc_core.userdata.named_files import load_files


def run(file: str | None = None, dry_run: bool = False, as_json: bool = False) -> None:
    log.level()
    node.timeout()
    if file is not None:
        settings = load_files([file], fetch=True)[1]
        actions = apply(
            parse(settings), _origin(file), dry_run, files.lock(node.path(state.DIRECTORY))
        )
    elif not state.exists(state.SETTINGS):
        log.info(f"nothing to do: there is no {node.path(state.SETTINGS)}")
        settings, actions = {}, []
    elif dry_run:
        settings = state.delivered_settings() or {}
        actions = apply(_parse_delivered(settings), state.SETTINGS, dry_run)
    else:
        settings, actions = _boot()
    _report(actions, _left_to_others(settings), dry_run, as_json)


def _origin(file: str) -> str | None:
    """A name by which a later run knows the same settings file. A stream has none."""
    if file == "-" or not os.path.isfile(file):
        return None
    return os.fsencode(os.path.realpath(file)).decode(errors="replace")


def _boot() -> tuple[Table, list[Action]]:
    with files.lock(node.path(state.DIRECTORY)):
        try:
            with state.recording(state.APPLY_REPORT):
                settings = state.delivered_settings() or {}
                actions = apply(_parse_delivered(settings), state.SETTINGS, dry_run=False)
        except (Failure, OSError):
            with suppress(OSError):
                state.request_first_boot()  # So that corrected user data takes effect.
            raise
        state.mark(state.APPLIED)
    return settings, actions


def _parse_delivered(settings: Table) -> Settings:
    try:
        return parse(settings)
    except Failure as failure:  # The gather has validated what it wrote.
        raise state.damaged(state.SETTINGS, str(failure)) from None


def _left_to_others(settings: Table) -> list[str]:
    left = [dotted([key]) for key in settings if key not in ACTED_ON or key == "cluster"]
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
