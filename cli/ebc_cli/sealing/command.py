"""Finding what is to go, removing it, and reporting that with what is left."""

from collections.abc import Sequence
from contextlib import nullcontext

from ebc_cli.sealing import identity, logins, secrets
from ebc_cli.sealing.removal import Removal, of_paths
from ebc_cli.sealing.secrets import Secret
from ebc_core import state
from ebc_core.runtime import log, node, report
from ebc_core.runtime.entry import output, output_changes
from ebc_core.state import given


def seal(users: Sequence[str], dry_run: bool, as_json: bool) -> None:
    with nullcontext() if dry_run else state.turn():
        removals = _find(users)
        left = secrets.left_after(removals)
        if not dry_run:
            identity.stop_saving_the_seed()
            removals = _find(users, quietly=True)  # Stopping has saved a seed.
            logins.forget_removed_keys(removals)
            for removal in removals:
                removal.carry_out()
            with given.changing() as record:
                record.forget_settings()
                record.by_safe_mode, record.platform_keys = [], []
    _report(removals, left, dry_run, as_json)


def _find(users: Sequence[str], quietly: bool = False) -> list[Removal]:
    """List what is to go. The records come last, since a run that is cut short needs them again."""
    stored = [*state.stored_files(state.RESET), *state.stored_files(state.SEAL)]
    with log.errors_only() if quietly else nullcontext():
        return [
            *logins.platform_keys(),
            *identity.removals(),
            *(removal for name in dict.fromkeys(users) for removal in logins.user(name)),
            *(each for path in stored for each in of_paths(_kind_of(path), path)),
        ]


def _kind_of(stored: str) -> str:
    if stored.startswith((state.LOGS, state.CLUSTER_LOGS)):
        return "log"
    return "notice" if stored.startswith("/etc/") else "record"


def _report(removals: list[Removal], left: list[Secret], dry_run: bool, as_json: bool) -> None:
    show = output if dry_run else output_changes
    if as_json:
        removed, kept = (
            [{"kind": each.kind, "what": each.what, "path": each.path} for each in found]
            for found in (removals, left)
        )
        show(report.as_json({"dry_run": dry_run, "removed": removed, "left": kept}))
        return
    for title, found, if_none in (
        ("Would be removed:" if dry_run else "Removed:", removals, "nothing"),
        ("Left, and so in every clone:", left, "no key, password or cluster secret was found"),
    ):
        rows = [(each.kind, each.what) for each in found] or [(if_none, "")]
        show(f"{title}\n{report.columns(rows, '  ')}")
    if node.is_live() and not dry_run:
        log.info("power off now; the next boot is a first boot, and makes a new identity")
