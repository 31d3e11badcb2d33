"""`bootstrap`: wait until this node may init or join, and then do whichever comes first."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Literal, TypeVar

from ebc_cluster import commands
from ebc_cluster.bootstrap import endpoint, phases, recovery
from ebc_cluster.bootstrap.election import Election
from ebc_cluster.bootstrap.listener import Listener
from ebc_cluster.bootstrap.phases import History, Mark
from ebc_cluster.member import Member
from ebc_cluster.reconcile import Request, reconcile
from ebc_cluster.storage import prepare
from ebc_core.runtime import log, state
from ebc_core.runtime.errors import Failure, sentence

_Result = TypeVar("_Result")
_Routine = Literal["init", "join"]
_JOIN_TRIES = 3
_LONGEST_PAUSE = 30.0


class _Lost(Failure):
    def __init__(self) -> None:
        super().__init__("this server lost its claim to init, and another has taken over")


class _Hopeless(Failure):
    """Waiting cannot help."""


def bootstrap(member: Member, retry: bool) -> None:
    steps = member.settings.bootstrap
    may_init = member.is_server and steps.init != "never" and steps.init_command is not None
    if not may_init and steps.join_command is None:
        log.info("nothing to do: there is no command to init or join with")
        return
    with phases.turn():
        if member.settings.state:
            with phases.preparing():
                prepare.mount(member)
        mark = phases.read(member)
        if mark.phase == "finished":
            log.info("nothing to do: this node has finished its bootstrap")
            return
        if mark.phase in phases.AT_WORK:
            with phases.preparing():
                recovery.mark_failed(member, mark, recovery.interruption(mark))
        if retry and phases.read(member).phase == phases.FAILED:
            _start_over(member)
        if (mark := phases.read(member)).phase != phases.FAILED:
            _Attempt(member, mark, may_init).run()
        if phases.read(member).phase == phases.FAILED:
            recovery.reboot_or_stay(member)


def _start_over(member: Member) -> None:
    recovery.clean_up(member)
    history = History.load()
    history.wiped = []
    history.save()
    phases.write(member, Mark())


class _Attempt:
    """Ends with the node marked as finished or as failed."""

    def __init__(self, member: Member, mark: Mark, may_init: bool) -> None:
        self._member, self._mark, self._may_init = member, mark, may_init
        self._steps = member.settings.bootstrap
        self._id = mark.attempt or os.urandom(16).hex()
        self._poll = min(1.0, self._steps.claim_timeout / 10)
        self._election: Election | None = None
        self._listener: Listener | None = None
        self._waiting: str | None = None
        self._is_reconciled = False

    def run(self) -> None:
        try:
            if self._mark.phase == "initialised":
                self._conclude(self._announce)
            else:
                routine, command = self._persist(self._next_routine)
                self._conclude(lambda: self._work(routine, command))
        finally:
            self._answer(
                "failed", "this server has stopped waiting; see `ebc-cluster status` there"
            )

    def _persist(self, step: Callable[[], _Result | None]) -> _Result:
        """Repeat a step that changes nothing, until it gives a result."""
        pause = self._poll
        while True:
            try:
                if (result := step()) is not None:
                    return result
                pause = self._poll
            except _Hopeless as failure:
                self._answer("failed", str(failure))
                raise
            except (Failure, OSError) as error:
                self._wait(f"{sentence(error)}; trying again")
                self._member, self._is_reconciled = self._member.fresh(), False
                pause = min(2 * pause, _LONGEST_PAUSE)
            time.sleep(pause)

    def _next_routine(self) -> tuple[_Routine, list[str]] | None:
        """One look on behalf of both routines. A server comes out of it holding the claim."""
        if not self._member.is_server:
            if not endpoint.answers(*self._member.endpoint):
                self._wait("waiting for the endpoint to answer")
                return None
            return "join", self._command(self._steps.join_command, "join")
        if self._may_init and self._steps.init == "operator" and not self._listener:
            self._listener = Listener(self._steps.listen, self._member.token)
        election = self._elect()
        claim = election.look()
        routine: _Routine = "join" if claim.founder else "init"
        if claim.founder and self._steps.join_command is None:
            raise _Hopeless(
                "the cluster has been initialised already, and there is no join-command; "
                "add one, or run `ebc-cluster forget` to build it anew"
            )
        if claim.founder:
            self._may_init = False
            self._answer("failed", "the cluster has been initialised already; this server joins it")
        elif not self._may_init or (self._listener and not self._listener.asked.is_set()):
            self._wait("waiting for the cluster to be initialised")
            return None
        if claim.holder not in (None, self._id):
            self._wait(f"waiting for another server's {routine}")
            return None
        if not self._is_reconciled:
            self._reconcile()
            claim = election.look()
        command = self._command(getattr(self._steps, f"{routine}_command"), routine)
        if bool(claim.founder) == (routine == "join") and election.take(claim):
            return routine, command
        self._is_reconciled = False
        return None

    def _elect(self) -> Election:
        if self._election is None or self._election.token != self._member.token:
            self._election = Election(self._member, self._id)
        return self._election

    def _reconcile(self) -> None:
        self._tell("reconciling the CAs")
        reconcile(self._member, Request(needs_datastore=True))
        self._is_reconciled = True

    def _command(self, command: list[str] | None, routine: _Routine) -> list[str]:
        """Ready to run. A program that is not there yet is no reason to wipe the node."""
        filled = commands.filled(self._member, command or ())
        if shutil.which(filled[0]) is None:
            raise Failure(f"the program of {routine}-command is not installed, or not executable")
        return filled

    def _conclude(self, work: Callable[[], None]) -> None:
        with phases.preparing():
            try:
                work()
            except (Failure, OSError) as error:
                self._answer("failed", sentence(error))
                mark, has_lost = phases.read(self._member), isinstance(error, _Lost)
                if mark.phase not in phases.AT_WORK and not has_lost:
                    raise  # Nothing has been touched yet, or it has all been done.
                recovery.mark_failed(self._member, mark, sentence(error), must_clean=has_lost)
            finally:
                if self._election and phases.read(self._member).phase != "initialised":
                    self._election.release()

    def _work(self, routine: _Routine, command: list[str]) -> None:
        self._record(attempt=self._id, waiting=None)
        # Should the power fail from here on, the next boot is a first boot.
        markers = [
            m
            for m in (state.GATHERED, state.APPLIED)
            if self._member.settings.wipes and state.exists(m)
        ]
        phases.write(self._member, Mark(routine, self._id))
        for marker in markers:
            state.unmark(marker)
        election = self._election
        with election.renewing(routine == "init") if election else nullcontext():
            if routine == "init":
                self._run("init", command)
            else:
                self._join(command)
        for marker in markers:
            state.mark(marker)
        if routine == "init":
            phases.write(self._member, Mark("initialised", self._id))
            self._announce()
        else:
            self._finish("this node has joined the cluster")

    def _run(self, routine: _Routine, command: list[str]) -> None:
        self._tell(f"running {routine}-command")
        running = commands.Running(routine, command, self._member.settings.command_timeout)
        try:
            while not running.has_succeeded(self._poll):
                # A join that has lost its turn is better finished than broken off.
                if routine == "init" and self._elect().lost.is_set():
                    raise _Lost
        finally:
            running.stop()

    def _join(self, command: list[str]) -> None:
        for left in reversed(range(_JOIN_TRIES)):
            try:
                self._run("join", command)
                return
            except Failure as failure:
                if not left:
                    raise Failure(f"on each of {_JOIN_TRIES} tries, {failure}") from None
                log.warn(f"{failure}; trying again")
            recovery.clean_up(self._member)
            time.sleep(self._poll)
            if self._member.is_server:  # `kubeadm reset` deletes the certificates.
                self._persist(lambda: reconcile(self._member, Request(needs_datastore=True)))

    def _announce(self) -> None:
        self._tell("marking the cluster ready")
        if not self._persist(lambda: self._elect().mark_ready()):
            raise _Lost
        self._finish("the cluster is initialised")

    def _finish(self, message: str) -> None:
        phases.write(self._member, Mark("finished", self._id))
        with suppress(OSError):
            self._record(wiped=[], waiting=None)
        log.info(message)
        self._answer("ok", message)

    def _wait(self, reason: str) -> None:
        if reason != self._waiting:
            self._waiting = reason
            log.info(reason)
            if self._listener and self._listener.asked.is_set():
                self._tell(reason)
            with suppress(OSError):
                self._record(waiting=reason)

    def _record(self, **fields: object) -> None:
        history = History.load()
        for name, value in fields.items():
            setattr(history, name, value)
        history.save()

    def _tell(self, progress: str) -> None:
        if self._listener:
            self._listener.tell(progress=progress)

    def _answer(self, outcome: str, message: str) -> None:
        if self._listener:
            self._listener.close(outcome, message)
            self._listener = None
