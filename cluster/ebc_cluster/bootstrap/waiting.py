"""Waiting until this node may init or join. Nothing is at stake yet, so errors are retried."""

import os
import shutil
import time
from collections.abc import Callable
from typing import Literal, TypeVar

from ebc_cluster import commands, guards
from ebc_cluster.bootstrap.listener import Listener
from ebc_cluster.bootstrap.progress import Progress
from ebc_cluster.guards import founding
from ebc_cluster.host import endpoint, existing, failures, tokens
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import join_tokens
from ebc_cluster.kubernetes.api import Api
from ebc_cluster.reconcile import Request, reconcile
from ebc_cluster.sync.election import Election
from ebc_core.runtime.errors import Failure, describe_error

Action = Literal["init", "join"]
_Result = TypeVar("_Result")
_LONGEST_PAUSE = 30.0


class _PermanentFailure(Failure):
    """An error that waiting and trying again cannot fix."""


def may_init(member: Member) -> bool:
    steps = member.settings.bootstrap
    return member.is_server and steps.init != "never" and steps.init_command is not None


class Waiter:
    def __init__(self, member: Member, attempt: str, progress: Progress, force: bool) -> None:
        self.member = member  # With the address and token of the last try.
        self.election: Election | None = None
        self._id, self._progress, self._force = attempt, progress, force
        self._steps = member.settings.bootstrap
        self.poll = min(1.0, self._steps.claim_timeout / 10)
        self._may_init = may_init(member)
        self._is_reconciled = self._is_token_checked = False

    def for_turn(self) -> tuple[Action, list[str]]:
        """Wait, then return "init" or "join" and its command. A server then holds the claim."""
        return self.keep_trying(self._servers_turn if self.member.is_server else self._workers_turn)

    def to_mark_ready(self) -> bool:
        """False if another server has taken over."""
        return self.keep_trying(lambda: self._current_election().mark_ready())

    def keep_trying(self, step: Callable[[], _Result | None]) -> _Result:
        pause = self.poll
        while True:
            try:
                result = step()
                failures.clear("bootstrap")
                if result is not None:
                    return result
                pause = self.poll
            except (_PermanentFailure, existing.ForeignCluster, tokens.ExampleToken) as failure:
                self._progress.answer("failed", str(failure))
                raise
            except (Failure, OSError) as error:
                failures.note("bootstrap", error)
                self._progress.wait(f"{describe_error(error)}; trying again")
                self.member, self._is_reconciled = self.member.fresh(), False
                pause = min(2 * pause, _LONGEST_PAUSE)
            time.sleep(pause)

    def _workers_turn(self) -> tuple[Action, list[str]] | None:
        existing.refuse_foreign(self.member)
        if endpoint.answers(*self.member.endpoint):
            return "join", self._command("join")
        self._progress.wait("waiting for the endpoint to answer")
        return None

    def _servers_turn(self) -> tuple[Action, list[str]] | None:
        """Look at the datastore once, and take the claim if this server may init or join now."""
        existing.refuse_foreign(self.member)  # Someone may make one by hand while we wait.
        self._check_token()
        progress = self._progress
        if self._may_init and self._steps.init == "operator" and not progress.listener:
            progress.listener = Listener(self._steps.listen, self.member.token)
        election = self._current_election()
        claim = election.look()
        action: Action = "join" if claim.founder else "init"
        if claim.founder and self._steps.join_command is None:
            raise _PermanentFailure(
                "the cluster has been initialised already, and there is no join-command; "
                "add one, or run `ebc-cluster forget` to build it anew"
            )
        if claim.founder:
            self._may_init = False
            progress.answer(
                "failed", "the cluster has been initialised already; this server joins it"
            )
        elif not self._may_init or (progress.listener and not progress.listener.asked.is_set()):
            progress.wait("waiting for the cluster to be initialised")
            return None
        if claim.holder not in (None, self._id):
            progress.wait(f"waiting for another server's {action}")
            return None
        if not self._is_reconciled:
            progress.tell("reconciling the CAs")
            self.member = self.member.fresh()  # The address may have changed while we waited.
            reconcile(self.member, Request(needs_datastore=True))
            self._is_reconciled = True
            claim = election.look()
        command = self._command(action)
        check = founding.against_init if action == "init" else founding.against_other_keys
        guards.refuse(check(self.member), self._force)
        if action == "join" and self._steps.join_token_ttl:
            join_tokens.create(Api.as_administrator(self.member), self.member)
        if bool(claim.founder) == (action == "join") and election.take(claim):
            return action, command
        self._is_reconciled = False
        return None

    def _check_token(self) -> None:
        """Refuse the example's token at once, rather than after a wait for the operator."""
        if not self._is_token_checked and self.member.token == tokens.EXAMPLE:
            reconcile(self.member.fresh(), Request(dry_run=True, needs_datastore=True))
        self._is_token_checked = True

    def _current_election(self) -> Election:
        if self.election is None or self.election.token != self.member.token:
            self.election = Election(self.member, self._id)
        return self.election

    def _command(self, action: Action) -> list[str]:
        """Ready to run. A program that is not there yet is no reason to wipe the node."""
        given = self._steps.init_command if action == "init" else self._steps.join_command
        filled = commands.filled(self.member, given or ())
        if shutil.which(filled[0]) is None:
            raise Failure(f"the program of {action}-command is not installed, or not executable")
        os.close(commands.open_log(action))  # Nor is a log that cannot be written.
        return filled
