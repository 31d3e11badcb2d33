"""Finding what is to go, removing it, and failing if a secret is left that nobody meant."""

from collections.abc import Sequence
from contextlib import nullcontext

from ebc_cli.sealing import access, agents, cloud_init, identity, logins, private_files, secrets
from ebc_cli.sealing.removal import Removal, is_within, of_paths, resolved
from ebc_cli.sealing.secrets import Secret
from ebc_cli.sealing.sources import Sources
from ebc_core import state
from ebc_core.runtime import log, node, report
from ebc_core.runtime.entry import output, output_changes
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_core.state import command_records, given, journal_record
from ebc_core.state.phases import PHASES
from ebc_core.state.progress import are_units_busy


def seal(
    users: Sequence[str],
    keep: Sequence[str],
    kept_users: Sequence[str],
    dry_run: bool,
    as_json: bool,
) -> None:
    kept = _checked(keep, kept_users, users)
    with nullcontext() if dry_run else state.turn():
        if not dry_run:
            _refuse_beside_a_run()
        journal_record.read()  # Damage is named before anything goes.
        sources = Sources()
        private, others = private_files.sort(sources, kept_users)
        named = dict.fromkeys(others, "private file")
        named |= {
            path: kind for path, kind in sources.record.unsealed.items() if state.exists(path)
        }
        named |= dict.fromkeys(secrets.of_the_cluster(sources), "cluster secret")
        named |= dict.fromkeys(agents.logins(sources), agents.KIND)
        found = [
            *(
                *access.keys(sources, kept_users),
                *access.of_accounts(sources, [*kept_users, *users]),
            ),
            *access.appended_sudo(sources, kept_users),
            *of_paths("user data", *sources.record.fetched_user_data()),
            *(*private, *identity.removals(), *cloud_init.removals(kept_users)),
        ]
        # A run that is cut short needs the records again, so they go after the rest.
        found = [each for each in found if not is_within(each.path, kept)] + _records()
        found += logins.users(list(dict.fromkeys(users)), may_be_gone=not found)
        removals = list({each[:3]: each for each in [*found, *logins.backups(found)]}.values())
        left = secrets.left_after(removals, sources, named, kept, kept_users)
        if not dry_run:
            _carry_out(removals, named, kept)
    _report(removals, left, dry_run, as_json)
    if count := sum(not each.is_meant for each in left):
        raise Failure(
            f"every clone would share {report.count(count, 'secret')} that the image does not "
            "give; remove each, or name it with --keep PATH or --keep-user NAME, and seal again"
        )
    if node.is_live() and not dry_run:
        log.info("power off now; the next boot is a first boot, and makes a new identity")


def _checked(keep: Sequence[str], kept_users: Sequence[str], users: Sequence[str]) -> list[str]:
    """Return the paths to keep. After a typing error, what was meant would be removed."""
    known = {account.name for account in logins.accounts()}
    for name in kept_users:
        if name in users:
            raise BadUsage(f"--keep-user and --remove-user both name {name}; nothing was removed")
        if name not in known:
            raise Failure(f"--keep-user: there is no user {name}; nothing was removed")
    for path in keep:
        if not (path.startswith("/") and state.exists(path)):
            raise Failure(f"--keep: {path} is no absolute path on this disk; nothing was removed")
    return [*keep, *map(resolved, keep)]


def _refuse_beside_a_run() -> None:
    """Refuse while more may yet be written. One of the user's commands may seal, as its last."""
    running = [each for each in PHASES if command_records.is_running(each)]
    if not any(map(command_records.is_inside, running)) and (running or are_units_busy()):
        raise Failure(
            f"the {f'{running[0].name} phase' if running else 'boot'} is still running, so nothing "
            "was removed; `early-boot-config status --wait` waits for its end"
        )


def _records() -> list[Removal]:
    stored = [*state.stored_files(state.RESET), *state.stored_files(state.SEAL)]
    ours = [each for path in stored for each in of_paths(_kind_of(path), path)]
    return [*ours, *cloud_init.records()]


def _carry_out(removals: list[Removal], named: dict[str, str], kept: list[str]) -> None:
    with given.changing() as record:  # Only the settings tell of some, and those are about to go.
        record.unsealed = {
            path: kind
            for path, kind in named.items()
            if kind != agents.KIND and not is_within(path, kept)
        }
    is_last = ("user", "backup")  # Without its account, a user's files could not be found again.
    for removal in (each for each in removals if each.kind not in is_last):
        removal.carry_out()
    identity.remove_the_last_seed()
    logins.forget_what_is_gone()
    with given.changing() as record:
        record.forget_settings()
        record.by_safe_mode, record.platform_keys, record.includes = [], [], []
        record.paths = {
            path: each
            for path, each in record.paths.items()
            if each.kind != "file" or state.exists(path)
        }
    for removal in (each for each in removals if each.kind in is_last):
        removal.carry_out()


def _kind_of(stored: str) -> str:
    if stored.startswith((state.LOGS, state.CLUSTER_LOGS)):
        return "log"
    return "notice" if stored.startswith("/etc/") else "record"


def _report(removals: list[Removal], left: list[Secret], dry_run: bool, as_json: bool) -> None:
    show = output if dry_run else output_changes
    if as_json:
        removed = [{"kind": x.kind, "what": x.what, "path": x.path} for x in removals]
        kept = [{"kind": x.kind, "what": x.what, "path": x.path, "meant": x.is_meant} for x in left]
        show(report.as_json({"dry_run": dry_run, "removed": removed, "left": kept}))
        return
    rows = [(each.kind, each.what) for each in removals] or [("nothing", "")]
    show(f"{'Would be removed:' if dry_run else 'Removed:'}\n{report.columns(rows, '  ')}")
    rows = [(each.kind, each.what + ("" if each.is_meant else "  (NOT MEANT)")) for each in left]
    rows = rows or [("no key, password or cluster secret was found", "")]
    show(f"Left, and so in every clone:\n{report.columns(rows, '  ')}")
