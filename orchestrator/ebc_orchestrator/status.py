"""`status` and `reset`: what earlier runs left on the node."""

import os
from typing import Any

from ebc_core.runtime import files, log, node, report, state
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.tree import lookup
from ebc_orchestrator import delivery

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


def collect() -> dict[str, Any]:
    return {
        "gather": state.read_record(state.RUN_REPORT),
        "apply": state.read_record(state.APPLY_REPORT),
        "done": state.exists(state.GATHERED),
        "moved": delivery.has_moved(),
    }


def as_text(status: dict[str, Any]) -> str:
    lines = [_headline("gather", status["gather"])]
    if status["gather"]:
        providers = status["gather"]["providers"]
        rows = [
            (p["name"], p["outcome"], f"{p['seconds']:.2f} s", p["error"] or p["desc"] or "")
            for p in providers
        ]
        lines += [report.columns(rows, "  ")] if rows else []
        if status["gather"]["error"] and not any(p["error"] for p in providers):
            lines.append(f"  {status['gather']['error']}")
    lines.append(_headline("apply", status["apply"]))
    if status["apply"] and status["apply"]["error"]:
        lines.append(f"  {status['apply']['error']}")
    lines.append(f"The next boot {'does not read' if status['done'] else 'reads'} user data.")
    if status["moved"]:
        lines.append(
            "This disk has moved to another machine since its settings were delivered. "
            "To use this machine's user data, run `early-boot-config reset` and reboot."
        )
    return log.printable("\n".join(lines))


def _headline(step: str, run: dict[str, Any] | None) -> str:
    if run is None:
        return f"{step}: has not run"
    if run["outcome"] == "unfinished":
        return f"{step}: started {run['started']}, and is still running or was interrupted"
    return f"{step}: {run['outcome']}, started {run['started']}, took {run['seconds']:.2f} s"


def reset() -> list[str]:
    """Make the next boot a first boot. Returns the files removed."""
    with files.lock(node.path(state.DIRECTORY)):
        try:
            cluster = lookup(state.read_json(state.SETTINGS), "cluster")
        except Failure:
            cluster = None  # Damaged settings are a good reason to reset.
        removed = [name for name in _RESET if files.remove(node.path(name, follow=False))]
    for name in dict.fromkeys(
        [*_CLUSTER_SECRETS, *(lookup(cluster, *k) for k in _SECRET_SETTINGS)]
    ):
        if isinstance(name, str) and os.path.exists(node.path(name)):
            log.warn(f"{name} is left, and may hold cluster secrets; remove it before cloning")
    return removed
