"""`cloud-init status`: our verdict, in cloud-init's words, keys and exit codes."""

import json
import os
import signal
import time
from contextlib import suppress

from ebc_cli import waiting
from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import cloud_init_view as view
from ebc_core.state.progress import Progress, are_units_busy
from ebc_core.state.public import PublicProgress, visible_progress

NOT_STARTED, RUNNING, DONE, DISABLED = "not started", "running", "done", "disabled"
_OFF = "early-boot-config=off"
_DISABLED_BY = "disabled-by-kernel-command-line"
_POLL = 0.25


def stage_of(now: Progress) -> str:
    """Return how far the boot has come, whatever its outcome."""
    if now.is_locked() or state.exists(state.REBOOT_PENDING):
        return RUNNING
    if _OFF in node.kernel_arguments():
        return DISABLED
    if is_busy := are_units_busy():
        return RUNNING
    if now.gather.outcome == "due" and not now.in_safe_mode:
        # We may have been installed since cloud-init did this boot.
        return DONE if state.exists(view.RESULT) else NOT_STARTED
    # Without systemd, there is no telling whether a step is going to be started.
    is_due = (step := now.next_step()) is not None and step.outcome == "due"
    return RUNNING if is_busy is None and is_due and not now.in_safe_mode else DONE


def show(wait: bool, long: bool, form: str) -> int:
    """Print the status, and return the exit code."""
    # A shell has its background jobs ignore this signal, and no phase waits for those.
    if wait and signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        waiting.refuse_inside_a_command()
    while (stage := stage_of(visible_progress())) in (NOT_STARTED, RUNNING) and wait:
        if stage == NOT_STARTED and are_units_busy() is False:
            break  # systemd is not going to start it, as after `clean`.
        if form == "tabular":
            os.write(1, b".")
        time.sleep(_POLL)
    now = visible_progress()  # The boot may have ended while we asked systemd.
    if wait and stage == DONE and not isinstance(now, PublicProgress):
        state.publish_for_cloud_init(has_ended=True)  # A boot that was killed has not said so.
    report = _report(now, stage)
    if form == "json":
        output(json.dumps(report, indent=2, sort_keys=True))
    elif form == "yaml":
        import yaml  # Slow to load.

        output(yaml.safe_dump(report, explicit_start=True, explicit_end=True))
    else:
        output(log.printable(_as_text(report, long)))
    return 1 if report["errors"] else 2 if report["recoverable_errors"] else 0


def _report(now: Progress, stage: str) -> Table:
    recorded: Table = {}
    with suppress(Failure):
        recorded = lookup(state.read_json(view.STATUS), "v1") or {}
    has_run = now.gather.outcome != "due" or now.in_safe_mode
    try:
        errors = now.problems() if stage == DONE and has_run else []
    except Failure as damage:
        errors = [str(damage)]
    if errors and not isinstance(now, PublicProgress):
        steps = (now.gather, *now.phases)
        reports = [step.report for step in steps if step.report]
        errors += [report.error for report in reports if report.error]
        errors += filter(None, (each.problem() for report in reports for each in report.steps))
    texts = [text for _, text in now.warnings() if not log.is_advice(text)]
    warnings = {"WARNING": texts} if stage in (RUNNING, DONE) and now.is_degraded() else {}
    source = str(recorded.get("datasource") or "")
    empty: Table = {"errors": [], "recoverable_errors": {}, "start": None, "finished": None}
    return {name: recorded.get(name, empty) for name in view.STAGES} | {
        "stage": recorded.get("stage") if stage == RUNNING else None,
        "status": "error" if errors else stage,
        "extended_status": f"{'error - ' if errors else 'degraded ' if warnings else ''}{stage}",
        "boot_status_code": _DISABLED_BY if stage == DISABLED else "enabled-by-generator",
        "datasource": source.partition(" ")[0].lower().removeprefix("datasource"),
        "detail": source or f"early-boot-config is in cloud-init's place, and is {stage}",
        "errors": errors,
        "recoverable_errors": warnings,
        "last_update": _last_update(),
    }


def _last_update() -> str:
    with suppress(OSError):
        changed = time.gmtime(os.stat(node.path(view.STATUS)).st_mtime)
        return time.strftime("%a, %d %b %Y %H:%M:%S %z", changed)
    return ""


def _as_text(report: Table, long: bool) -> str:
    def listed(texts: list[str]) -> str:
        return "".join("\n\t- " + text.replace("\n", " ") for text in texts)

    if not long:
        return f"status: {report['status']}"
    keys = ("status", "extended_status", "boot_status_code", "last_update", "detail")
    lines = [f"{key}: {report[key]}" for key in keys if report[key]]
    warnings = "".join(f"\n{key}:{listed(x)}" for key, x in report["recoverable_errors"].items())
    lines += [
        f"errors:{listed(report['errors']) or ' []'}",
        f"recoverable_errors:{warnings or ' {}'}",
    ]
    return "\n".join(lines)
