"""One boot, first or later, in the order of its steps.

ebc-apply.service, `early-boot-config boot` and `rerun` all take them from here. The phases are
imported only once the gather has been let go, so that the two processes load side by side.
"""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from ebc_apply import duties
from ebc_core import state
from ebc_core.runtime import child, files, log, node, priority, systemd
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.state import instance
from ebc_core.state.phases import BEFORE_LOGINS, COMMANDS, EARLY, FILES, PHASES
from ebc_orchestrator import partner
from ebc_orchestrator.discover import Choice

if TYPE_CHECKING:
    from ebc_apply.delivered import Delivered
    from ebc_apply.job import Action

Gather = Callable[[], AbstractContextManager[partner.FirstNetwork]]
_MOST_KILLS = 10  # As by the kernel, when a command has taken all memory.
# Nearly every first boot needs these, and we have to wait for the gather anyway.
_NEEDED_SOON = (
    *("ebc_apply.delivered", "ebc_apply.files.phase", "ebc_apply.files.gifts", "ebc_apply.summary"),
    *("ebc_apply.accounts.commands", "ebc_apply.accounts.shadow_tools", "hashlib"),
    *("ebc_apply.sections.accounts", "ebc_apply.sections.ssh", "ebc_apply.sections.host_names"),
)
_NEEDED_AT_A_REBOOT = ("ebc_core.state.public",)
_OTHER_WORK = (state.CLUSTER_BOOTSTRAP, state.TAKE_OVER_DUE)
_USUAL_HOST_KEYS = [f"/etc/ssh/ssh_host_{kind}_key" for kind in ("ed25519", "ecdsa", "rsa")]


def as_a_unit() -> None:
    """Be ebc-apply.service. It is ready when logins may open, and fails if it never gets there."""
    notifier, boot = systemd.Notifier(), Boot(Choice())
    with suppress(OSError):  # ebc-boot-end.service waits for this lock, and so for our exit.
        files.take_lock(node.path(state.APPLY_RUNTIME))
    # `rerun` starts this unit again for the commands, and the gather's unit stays as it is.
    may_ask = not state.exists(state.ASKED)
    with partner.listening() as listener:
        if state.exists(state.GATHERED) and not (may_ask and instance.is_followed()):
            listener.close()
        gather = partial(partner.of_the_unit, listener, offline=True)
        is_in_order = boot.open_logins(gather, may_ask)
    if is_in_order:
        notifier.ready()
        priority.lower()
    if systemd.is_running():
        with suppress(OSError):
            state.mark(state.ASKED)
    has_commands, waiter = is_in_order and COMMANDS.is_due(), None
    has_summary = state.exists(state.SUMMARY_DUE) or not is_in_order
    if not (has_commands or has_summary or boot.has_worked):
        return
    from ebc_apply import summary

    if has_summary:
        waiter = summary.show_on_the_console(is_the_end=not has_commands)
    if not is_in_order:
        with suppress(OSError):
            state.mark(state.VERDICT_SHOWN)
        raise SystemExit(1)
    # A failed command must not fail the unit, or no unit that requires it could start any more.
    for _ in range(_MOST_KILLS if has_commands else 0):
        if child.wait(child.fork(boot.run_commands)) != -signal.SIGKILL:
            break
        log.warn("the commands phase was killed, and goes on from where it was")
    if has_commands and waiter:
        child.wait(waiter)
    if has_commands or not has_summary:
        # After a reboot, the commands go on.
        is_going_down = state.exists(state.REBOOT_PENDING) or systemd.is_shutting_down()
        log.write(summary.verdict(has_ended=not is_going_down))


class Boot:
    """A step that fails is logged, and `progress()` has its outcome."""

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._delivered: Delivered | None = None
        self._is_going_on = True
        self._included: set[str] = set()  # The files for which we have gathered again.
        self.has_worked = False  # Whether there was more to do than at an ordinary reboot.
        self.is_first = False  # Whether there were new settings to apply.

    def open_logins(self, gather: Gather, may_ask: bool = True) -> bool:
        """Take the steps that logins wait for, and tell whether the settings are in force."""
        log.level()
        node.timeout()
        with state.turn(), log.without_repeats():
            is_later = state.exists(state.GATHERED)
            if asks := is_later and may_ask and instance.is_followed():
                duties.before_asking()
            if asks or not is_later:
                self._lead(gather, _NEEDED_AT_A_REBOOT if is_later else _NEEDED_SOON)
                duties.after_asking(asks)
            with self._step():
                self.apply_what_is_due(partial(self.run_cluster, "prepare"), is_boot=True)
            self.give_safe_mode()
            state.publish()  # Making keys takes long enough for a kill to fall into it.
            try:
                if self.has_worked or not all(map(_is_filled, _USUAL_HOST_KEYS)):
                    import_module("ebc_apply.sections.host_keys").generate_missing()
            except (Failure, OSError) as error:
                log.error(describe_error(error))
            return state.exists(state.APPLIED)

    def apply_what_is_due(self, prepare_cluster: Callable[[], None], is_boot: bool = False) -> None:
        """Run the phases up to the files. The cluster's state is mounted just before those."""
        if not (any(phase.is_due() for phase in PHASES) or any(map(state.exists, _OTHER_WORK))):
            return None
        from ebc_apply import delivered, job

        if state.exists(state.RENEWAL_DUE):
            from ebc_apply import identity  # Only a clone needs it.

            if identity.remove_fetched_user_data():
                self._gather_again("without the user data of this disk's earlier instance")
        self.has_worked, self.is_first = True, FILES.is_due()
        report_in = FILES if self.is_first else COMMANDS
        self._delivered = given = delivered.load(report_in, is_boot=is_boot)
        if given is None:
            return None
        actions: list[Action] = []
        try:
            for phase in BEFORE_LOGINS:
                cluster = None if state.exists(state.CLUSTER_CLONED) else given.job.settings.cluster
                if phase == FILES and cluster and cluster.state and not given.have_changed:
                    prepare_cluster()
                if phase.is_due():
                    actions += given.run(phase)
                if phase == EARLY and self._has_gathered_includes(given):
                    return self.apply_what_is_due(prepare_cluster, is_boot)
        finally:
            with suppress(OSError):  # The terminal of a `rerun` may be gone.
                if actions or self.is_first:
                    job.show_changes(actions)

    def _has_gathered_includes(self, given: "Delivered") -> bool:
        """Gather again if the boothooks have written the files that the user data includes."""
        awaited = set(given.job.settings.provision.awaited_includes)
        if awaited <= self._included or given.have_changed or not all(map(state.exists, awaited)):
            return False
        self._included |= awaited
        self._gather_again(f"with {', '.join(sorted(awaited))}")
        return True

    def _gather_again(self, how: str) -> None:
        from ebc_orchestrator import again  # Few boots need it.

        log.info(f"gathering again, {how}")
        state.remove(state.GATHERED)
        again.gather(self._choice)

    def give_safe_mode(self) -> None:
        if not state.exists(state.APPLIED):
            from ebc_apply import delivered, job

            with self._step():
                if actions := delivered.give_a_way_in(self._choice):
                    job.show_changes(actions)

    def run_commands(self) -> bool:
        """Run the packages and the commands if they are due, and tell whether that went well."""
        if self._delivered and self._is_going_on and COMMANDS.is_due():
            from ebc_apply import job

            with self._step(), log.without_repeats():
                job.show_changes(self._delivered.run(COMMANDS))
        return self._is_going_on

    def run_cluster(self, command: str) -> None:
        """Run a command of ebc-cluster in a fork, if that is installed."""

        def main() -> None:
            sys.argv = ["ebc-cluster", command]
            import_module("ebc_cluster.main").main()

        from ebc_core.state import consumers

        if consumers.is_installed("cluster") and child.wait(child.fork(main)):
            raise Failure(f"`ebc-cluster {command}` has failed")

    def _lead(self, gather: Gather, needed_soon: Sequence[str]) -> None:
        with gather() as first_network:
            for module in needed_soon:
                import_module(module)
            if layers := first_network():
                from ebc_apply import job
                from ebc_apply.network import duty, first

                try:
                    if duty.wants_first_network(layers):
                        job.show_changes(first.apply_what_works(layers))
                except OSError as error:
                    log.warn(f"there is no first network: {describe_error(error)}")

    @contextmanager
    def _step(self) -> Iterator[None]:
        from ebc_apply.job import Interrupted

        try:
            try:
                yield
            except Interrupted as interruption:
                self._is_going_on = False
                interruption.conclude()
        except (Failure, OSError) as error:
            self._is_going_on = False
            log.error(describe_error(error))


def _is_filled(name: str) -> bool:
    return state.exists(name) and os.path.getsize(node.path(name)) > 0
