"""Running restart-command. A pending restart is kept on disk, so that a crash does not lose it."""

import ipaddress
import subprocess
import time

import msgspec

from ebc_cluster.host import address, existing, kubeadm, phases
from ebc_cluster.host.member import Member
from ebc_cluster.watch import child
from ebc_cluster.watch.pacing import Limit, Timer
from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.errors import describe_error


class _Restart(msgspec.Struct):
    address: str | None = None  # The one that the services were last started with.
    reasons: list[str] = []

    def __post_init__(self) -> None:
        """Check both fields, since they are put in the command's environment."""
        ipaddress.ip_address(self.address or "::")
        if not all(reason.isalpha() for reason in self.reasons):
            raise ValueError("not a reason")


def owed_reasons() -> list[str]:
    """Return why the watcher has a restart pending, if it has one."""
    return (state.read_struct(state.CLUSTER_WATCH, _Restart) or _Restart()).reasons


class Restarter:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._pending = state.read_struct(state.CLUSTER_WATCH, _Restart) or _Restart(
            address.remembered()
        )
        self._under_way = _Restart()
        self._limit = Limit()
        self.timer = Timer()
        self.running: subprocess.Popen[bytes] | None = None
        self._save()

    @property
    def address(self) -> str | None:
        return self._pending.address

    def request(self, reason: str) -> None:
        self._pending.reasons = sorted({*self._pending.reasons, reason})
        if reason in self._under_way.reasons:
            self._under_way.reasons.remove(reason)  # It began too early to count for this.
        self._save()

    def notice_changed_files(self, current_address: str | None) -> None:
        if state.exists(state.CLUSTER_CHANGED):
            if self.address in (None, current_address):  # Otherwise a restart is pending already.
                self.request("certificates")
            state.remove(state.CLUSTER_CHANGED)

    def start(self, new_address: str | None) -> None:
        """Start the command, if a restart is pending and may happen now."""
        now, old_address = time.monotonic(), self._pending.address or new_address
        self.timer.started()
        reasons = sorted({*self._pending.reasons, *["address"] * (old_address != new_address)})
        self._under_way = _Restart(new_address, list(reasons))
        if not (reasons and kubeadm.can_restart(self._member)):
            if reasons and existing.is_in_cluster(self._member):
                log.warn(f"a restart is due ({', '.join(reasons)}), but restart-command is not set")
            self._mark_done()
        elif wait := self._limit.wait(now):
            log.warn(f"restarts are too frequent; the next is in {wait:.0f} s")
            self.timer.due = now + wait
        elif phases.is_at_work(self._member):
            log.info(f"the restart waits for bootstrap to end, for {self.timer.failed(now):g} s")
        else:
            log.info(f"restarting: {', '.join(reasons)}")
            # A restart that is left half done is pending even if the old address comes back.
            self._pending.reasons = reasons
            self._save()
            variables = {
                "EBC_REASON": " ".join(reasons),
                "EBC_OLD_ADDRESS": old_address or "",
                "EBC_NEW_ADDRESS": new_address or "",
            }
            try:
                self.running = child.start_restart(variables)
            except OSError as error:
                self._failed(describe_error(error))

    def has_just_ended(self) -> bool:
        if not self.running or self.running.poll() is None:
            return False
        has_failed = self.running.returncode != 0
        self.stop()
        if has_failed:
            self._failed("the restart is not done")
        else:
            self._limit.count(time.monotonic())
            self._mark_done()
            log.info("restarted")
        return True

    def stop(self) -> None:
        if self.running:
            self.running.communicate()  # Closes its stdin, and waits.
            self.running = None

    def _failed(self, reason: str) -> None:
        log.error(f"{reason}; trying again in {self.timer.failed(time.monotonic()):g} s")

    def _mark_done(self) -> None:
        left = [reason for reason in self._pending.reasons if reason not in self._under_way.reasons]
        self._pending, self._under_way = _Restart(self._under_way.address, left), _Restart()
        self.timer.succeeded()
        self._save()

    def _save(self) -> None:
        try:
            state.write_struct(state.CLUSTER_WATCH, self._pending)
        except OSError as error:  # A full disk is no reason to leave the services broken.
            log.warn(describe_error(error))
