"""The order of the work: download, plan, and only then change anything."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from ebc_apply import (
    account_commands,
    account_tools,
    commit,
    downloads,
    enabling,
    live,
    preflight,
    wanted,
)
from ebc_apply.accounts import Accounts
from ebc_apply.journal import Journal
from ebc_apply.plan import Planner
from ebc_apply.tree import Change, Tree
from ebc_core.runtime import log, node
from ebc_core.settings.schema.settings import Settings


class Action(NamedTuple):
    action: str
    what: str


def apply(
    settings: Settings,
    origin: str | None,
    dry_run: bool,
    turn: AbstractContextManager[None] | None = None,
) -> list[Action]:
    """`origin` is the file that the settings came from, or None for a stream.

    `turn` is the lock, if the caller does not hold it yet. Taking it may create a folder.
    """
    provision = settings.provision
    fetched = downloads.fetch_all(provision, beside_targets=not dry_run)
    with turn if turn and not dry_run else nullcontext():
        journal, accounts = Journal(), Accounts(provision)
        enabler = enabling.Enabler(provision, journal)

        def planned() -> Tree:
            planner = Planner(Tree(), accounts, journal, fetched)
            wanted.plan(settings, planner, origin)
            return planner.finish()

        tree, commands = planned(), account_commands.plan(accounts)
        actions = [Action(command.action, command.what) for command in commands]
        if dry_run:
            enabler.plan(tree)
            changes = tree.changes()
            preflight.check(changes, dry_run=True)
            return actions + _listed(changes)
        changes = tree.changes()
        with _without_warnings():  # The units are planned again below, and warned of then.
            enabler.plan(tree)
        with_unit_links = tree.changes() if provision.units else changes
        preflight.check(with_unit_links, journal.size(_to_activate(with_unit_links)))
        enabler.remember()
        if commands:
            account_tools.run(commands, accounts, journal)
            changes = planned().changes()  # With the real ids, and the homes that useradd filled.
            preflight.check(changes)
        actions += _commit(changes, journal)
        if node.is_live():
            live.prepare(journal.pending)
        # A unit may have come with a system extension, so it is looked for only now.
        tree = Tree()
        enabler.plan(tree)
        with enabler.recording():
            actions += _commit(tree.changes(), journal)
        if node.is_live():
            live.activate(journal.pending)
            journal.activated()
        return actions


@contextmanager
def _without_warnings() -> Iterator[None]:
    level, os.environ[log.VARIABLE] = log.level(), "error"
    try:
        yield
    finally:
        os.environ[log.VARIABLE] = level


def _to_activate(changes: list[Change]) -> list[str]:
    return [change.path for change in changes] if node.is_live() else []


def _commit(changes: list[Change], journal: Journal) -> list[Action]:
    journal.begin(_to_activate(changes))
    commit.commit(changes)
    journal.end()
    return _listed(changes)


def _listed(changes: list[Change]) -> list[Action]:
    return [Action(change.action, change.path) for change in changes]
