"""The order of the work: download, plan, and only then change anything."""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from ebc_apply import account_commands, account_tools, commit, downloads, enabling, live, wanted
from ebc_apply.accounts import Accounts
from ebc_apply.journal import Journal
from ebc_apply.plan import Planner
from ebc_apply.tree import Change, Tree
from ebc_core.runtime import node
from ebc_core.settings.schema.settings import Settings


class Action(NamedTuple):
    action: str
    what: str


def apply(
    settings: Settings, dry_run: bool, turn: AbstractContextManager[None] | None = None
) -> list[Action]:
    """`turn` is the lock, if the caller does not hold it yet. Taking it may create a folder."""
    provision = settings.provision
    fetched = downloads.fetch_all(provision, beside_targets=not dry_run)
    with turn if turn and not dry_run else nullcontext():
        journal, accounts = Journal(), Accounts(provision)
        enabler = enabling.Enabler(provision, journal)

        def planned() -> Tree:
            planner = Planner(Tree(), accounts, journal, fetched)
            wanted.plan(settings, planner)
            return planner.finish()

        tree, commands = planned(), account_commands.plan(accounts)
        actions = [Action(command.action, command.what) for command in commands]
        if dry_run:
            enabler.plan(tree)
            return actions + _listed(tree.changes())
        commit.check(tree.changes())
        enabler.remember()
        if commands:
            account_tools.run(commands, accounts, journal)
            tree = planned()  # Now with the real ids, and the homes that useradd filled.
        actions += _commit(tree, journal)
        if node.is_live():
            live.prepare(journal.pending)
        # A unit may have come with a system extension, so it is looked for only now.
        tree = Tree()
        enabler.plan(tree)
        with enabler.recording():
            actions += _commit(tree, journal)
        if node.is_live():
            live.activate(journal.pending)
            journal.activated()
        return actions


def _commit(tree: Tree, journal: Journal) -> list[Action]:
    changes = tree.changes()
    journal.begin([change.path for change in changes] if node.is_live() else [])
    commit.commit(changes)
    journal.end()
    return _listed(changes)


def _listed(changes: list[Change]) -> list[Action]:
    return [Action(change.action, change.path) for change in changes]
