"""Finding what is to go, removing it, and reporting that with what is left."""

from collections.abc import Sequence
from contextlib import nullcontext

from ebc_cli import resetting
from ebc_cli.sealing import identity, logins, secrets
from ebc_cli.sealing.removal import Removal, of_paths
from ebc_cli.sealing.secrets import Secret
from ebc_core import state
from ebc_core.runtime import files, log, node, report
from ebc_core.runtime.entry import output, output_changes

# `reset` keeps these, since they are true of this machine whatever its settings.
_OF_THIS_MACHINE = (
    *(state.DISKS, state.NETWORK_RECORD, state.SAFE_MODE),
    *(state.HOST_KEY_OWNER, state.PLATFORM_KEYS),
)


def seal(users: Sequence[str], dry_run: bool, as_json: bool) -> None:
    with nullcontext() if dry_run else files.lock(node.path(state.DIRECTORY)):
        removals = _find(users)
        left = secrets.left_after(removals)
        if not dry_run:
            identity.stop_saving_the_seed()
            removals = _find(users, quietly=True)  # Stopping has saved a seed.
            logins.forget_removed_keys(removals)
            for removal in removals:
                removal.carry_out()
    _report(removals, left, dry_run, as_json)


def _find(users: Sequence[str], quietly: bool = False) -> list[Removal]:
    """The records go last: a run that is cut short needs them to find the platform's keys again."""
    with log.errors_only() if quietly else nullcontext():
        return [
            *logins.platform_keys(),
            *identity.removals(),
            *(removal for name in dict.fromkeys(users) for removal in logins.user(name)),
            *of_paths("record", *resetting.stored_files(), *_OF_THIS_MACHINE),
        ]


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
