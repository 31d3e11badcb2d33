"""`bootstrap`: wait until this node may init or join the cluster, and then run that command."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress

from ebc_cluster import commands
from ebc_cluster.bootstrap import after_commands, prepare, recovery
from ebc_cluster.bootstrap.progress import Progress
from ebc_cluster.bootstrap.waiting import Action, Waiter, may_init
from ebc_cluster.host import existing, phases, tokens
from ebc_cluster.host.member import Member
from ebc_cluster.host.phases import History, Mark
from ebc_cluster.kubernetes import etcd
from ebc_cluster.reconcile import Request, reconcile, report_in
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.sections.cluster import source_of

_JOIN_TRIES = 3


class _ClaimLost(Failure):
    def __init__(self) -> None:
        super().__init__("this server lost its claim to init, and another has taken over")


def bootstrap(member: Member, retry: bool, force: bool) -> None:
    if not may_init(member) and member.settings.bootstrap.join_command is None:
        log.info("nothing to do: there is no command to init or join with")
        return
    if phases.read(member).phase in (("new", phases.FAILED) if retry else ("new",)):
        after_commands.wait()  # Without the lock, which a command may need.
    with phases.bootstrap_lock():
        commands.wait_for_abandoned()
        existing.refuse_foreign(member)  # Before a bind mount covers a running cluster's files.
        if member.settings.state:
            with phases.state_lock():
                prepare.mount(member)
            existing.refuse_foreign(member)
        mark = phases.read(member)
        if mark.phase == "finished":
            with suppress(Failure, OSError):  # A finished node can do without its token file.
                if not source_of(member.settings.token):  # It is not worth a wait for a store.
                    tokens.warn_if_example(member.token)
            log.info("nothing to do: this node has finished its bootstrap")
            return
        if mark.phase in phases.AT_WORK or (not retry and recovery.may_resume(member, mark)):
            _recover(member, mark)
        if retry and phases.read(member).phase == phases.FAILED:
            _start_over(member, force)
        if (mark := phases.read(member)).phase != phases.FAILED:
            _Attempt(member, mark, force).run()
        if phases.read(member).phase == phases.FAILED:
            recovery.reboot_or_stay(member)


def _recover(member: Member, mark: Mark) -> None:
    """Record an attempt that was cut short. A join that was kept for its etcd member goes on."""
    may_resume, reason = recovery.may_resume(member, mark), recovery.interruption(mark)
    if mark.phase == phases.FAILED:
        reason = "the join has failed, and was kept for its member of etcd"
    with phases.state_lock():
        recovery.mark_failed(member, mark, reason)
        if may_resume and not etcd.data_on_disk(member):  # Otherwise it takes a wipe.
            log.info("etcd no longer counts on this server; joining again")
            phases.write(member, phases.NEW)


def _start_over(member: Member, force: bool) -> None:
    recovery.clean_up(member, force)
    History.update(wiped=[], rebooted=[])
    phases.write(member, phases.NEW)
    existing.note_if_clean(member)


class _Attempt:
    """One try at an init or a join. It ends with the node marked as finished or as failed."""

    def __init__(self, member: Member, mark: Mark, force: bool) -> None:
        self._member, self._mark = member, mark
        self._id = mark.attempt or os.urandom(16).hex()
        self._progress = Progress()
        self._waiter = Waiter(member, self._id, self._progress, force)

    def run(self) -> None:
        try:
            if self._mark.phase == "initialised":
                self._conclude(self._announce)
            else:
                action, command = self._waiter.for_turn()
                self._member = self._waiter.member
                self._conclude(lambda: self._work(action, command))
        finally:
            self._progress.answer(
                "failed", "this server has stopped waiting; see `ebc-cluster status` there"
            )

    def _conclude(self, work: Callable[[], None]) -> None:
        with phases.state_lock():
            try:
                work()
            except (Failure, OSError) as error:
                self._progress.answer("failed", describe_error(error))
                mark, has_lost = phases.read(self._member), isinstance(error, _ClaimLost)
                if mark.phase not in phases.AT_WORK:
                    raise  # Nothing has been touched yet, or it has all been done.
                recovery.mark_failed(self._member, mark, describe_error(error), must_clean=has_lost)
            finally:
                if self._waiter.election and phases.read(self._member).phase != "initialised":
                    self._waiter.election.release()

    def _work(self, action: Action, command: list[str]) -> None:
        existing.refuse_foreign(self._member)
        History.update(
            attempt=self._id, waiting=None, may_have_leftovers=True, may_be_member=action == "join"
        )
        recovery.withdraw_markers(self._member)
        phases.write(self._member, Mark(action, self._id))
        election = self._waiter.election
        with election.renewing(action == "init") if election else nullcontext():
            if action == "init":
                self._run("init", command)
            else:
                self._join(command)
            # The command has succeeded, so a full disk is waited out, with the claim held.
            self._waiter.keep_trying(lambda: self._note_success(action))
        if action == "init":
            self._announce()
        else:
            self._finish("this node has joined the cluster")

    def _note_success(self, action: Action) -> bool:
        recovery.restore_markers()
        mark = Mark("initialised" if action == "init" else "finished", self._id)
        phases.write(self._member, mark)
        return True

    def _run(self, action: Action, command: list[str]) -> None:
        self._progress.tell(f"running {action}-command")
        election = self._waiter.election
        running = commands.Running(action, command, self._member.settings.command_timeout)
        try:
            while not running.has_succeeded(self._waiter.poll):
                # A join that has lost its turn is better finished than broken off.
                if action == "init" and election and election.lost.is_set():
                    raise _ClaimLost
        finally:
            running.stop()

    def _join(self, command: list[str]) -> None:
        for left in reversed(range(_JOIN_TRIES)):
            History.update(may_be_member=True)
            try:
                self._run("join", command)
                return
            except Failure as failure:
                if not left:
                    raise Failure(f"on each of {_JOIN_TRIES} tries, {failure}") from None
                log.warn(f"{failure}; trying again")
            recovery.clean_up(self._member)
            time.sleep(self._waiter.poll)
            if self._member.is_server:
                # `kubeadm reset` deletes the certificates. This must end, as we hold the claim.
                reconcile(self._member, Request())

    def _announce(self) -> None:
        self._progress.tell("marking the cluster ready")
        if not self._waiter.to_mark_ready():
            # The cleanup will undo the init, so it must not count as done after a kill.
            phases.write(self._member, Mark("init", self._id))
            raise _ClaimLost
        if command := self._member.settings.bootstrap.after_init_command:
            # Other servers may be joining by now, so a failure is never a reason to wipe.
            self._waiter.keep_trying(lambda: self._after_init(command))
        self._finish("the cluster is initialised")

    def _after_init(self, command: list[str]) -> bool:
        self._progress.tell("running after-init-command")
        commands.run(self._waiter.member, "after-init", command)
        return True

    def _finish(self, message: str) -> None:
        phases.write(self._member, Mark("finished", self._id))
        with suppress(OSError):
            History.update(wiped=[], rebooted=[], waiting=None, may_have_leftovers=False)
        log.info(message)
        if self._member.is_server:
            report_in(self._member)
        self._progress.answer("ok", message)
