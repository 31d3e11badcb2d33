"""`status` and `reset`: what earlier runs left on the node."""

import msgspec

from ebc_core.runtime import files, log, node, report, state
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import lookup
from ebc_orchestrator import consumers, records
from ebc_orchestrator.records import GatherReport, StepReport

_RESET = (
    state.GATHERED,
    state.APPLIED,
    state.SETTINGS,
    state.DELIVERY,
    state.RUN_REPORT,
    state.APPLY_REPORT,
)
_CLUSTER_SECRETS = (state.CLUSTER_DIRECTORY, "/etc/kubernetes/pki", "/var/lib/rancher/k3s/server")
_SECRET_SETTINGS = (("pki-dir",), ("token-file",), ("state", "path"))


class Status(msgspec.Struct):
    gather: GatherReport | None
    apply: StepReport | None
    done: bool
    moved: bool
    next_boot_gathers: bool
    problems: list[str]  # Empty once this machine's latest settings have taken effect.


def collect() -> Status:
    gather = state.read_struct(state.RUN_REPORT, GatherReport)
    apply = state.read_struct(state.APPLY_REPORT, StepReport)
    delivery = records.read_delivery()
    moved, marked = delivery.has_moved(), state.exists(state.GATHERED)
    if apply and apply.outcome == "ok" and marked and not state.exists(state.APPLIED):
        apply = None  # Release 0.1.0 kept the report of an earlier apply when it gathered again.
    problems = _problems(gather, apply, delivery.sent_to_api)
    if moved:
        problems.append(
            "This disk has moved to another machine since its settings were delivered. "
            "To use this machine's user data, run `early-boot-config reset` and reboot."
        )
    return Status(gather, apply, marked and not problems, moved, not marked, problems)


def _problems(gather: GatherReport | None, apply: StepReport | None, sent: bool) -> list[str]:
    problems = []
    settings = state.read_settings()
    if gather is None:
        problems.append("User data has not been gathered.")
    elif gather.outcome != "ok":
        problems.append("The last gather has not succeeded.")
    elif settings is None:
        problems.append(f"{state.SETTINGS} is gone; run `early-boot-config` to gather again.")
    missing = consumers.missing(settings or {}, sent)
    problems += [f"{text[0].upper()}{text[1:]}." for text in missing]
    if apply and apply.outcome != "ok":
        problems.append("The last apply has not succeeded.")
    elif apply is None and not missing and consumers.needs_apply(settings or {}, sent):
        problems.append("The latest settings have not been applied; run `ebc-apply`.")
    return problems


def as_json(status: Status) -> str:
    return report.as_json(msgspec.to_builtins(status))


def as_text(status: Status) -> str:
    lines = [_headline("gather", status.gather)]
    if status.gather:
        providers = status.gather.providers
        rows = [(p.name, p.outcome, f"{p.seconds:.2f} s", p.detail()) for p in providers]
        lines += [report.columns(rows, "  ")] if rows else []
        if status.gather.error and not any(p.error for p in providers):
            lines.append(f"  {status.gather.error}")
    lines.append(_headline("apply", status.apply))
    if status.apply and status.apply.error:
        lines.append(f"  {status.apply.error}")
    verb = "reads" if status.next_boot_gathers else "does not read"
    return log.printable("\n".join([*lines, f"The next boot {verb} user data.", *status.problems]))


def _headline(step: str, run: StepReport | None) -> str:
    if run is None:
        return f"{step}: has not run"
    if run.outcome == "unfinished":
        return f"{step}: started {run.started}, and is still running or was interrupted"
    return f"{step}: {run.outcome}, started {run.started}, took {run.seconds:.2f} s"


def reset() -> list[str]:
    """Make the next boot a first boot. Returns the files removed."""
    with files.lock(node.path(state.DIRECTORY)):
        try:
            cluster = lookup(state.read_settings(), "cluster")
        except Failure:
            cluster = None  # Damaged settings are a good reason to reset.
        removed = [name for name in _RESET if files.remove(node.path(name, follow=False))]
    named = (lookup(cluster, *key) for key in _SECRET_SETTINGS)
    paths = [name for name in named if isinstance(name, str) and name.startswith("/")]
    for name in dict.fromkeys([*_CLUSTER_SECRETS, *paths]):
        if state.exists(name):
            log.warn(f"{name} is left, and may hold cluster secrets; remove it before cloning")
    return removed
