"""The loop: hear of an event, reconcile in a child process, then restart."""

import os
import select
import time
from contextlib import ExitStack

from ebc_cluster.host import address, netlink
from ebc_cluster.host.member import Member
from ebc_cluster.watch.child import Child, Metrics, take_snapshots
from ebc_cluster.watch.clock import Clock
from ebc_cluster.watch.pacing import SETTLE, Timer
from ebc_cluster.watch.restarts import Restarter
from ebc_core import state
from ebc_core.runtime import log, systemd

_LARGE_STEP = 10.0
_NOTICEABLE_STEP = 0.1
_REKEY_INTERVAL = 30.0
_KUBELET_CONF = "/etc/kubernetes/kubelet.conf"


class Watcher:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._netlink, self._clock = netlink.listen(), Clock()
        self._restarter = Restarter(member)
        self._metrics = Metrics(member.settings.metrics_file)
        self._seen = self._restarter.address
        self._earlier_addresses = address.all_present()
        self._check = Timer()  # For the next reconcile.
        self._child: Child | None = None
        self._is_urgent = False  # An event's restart waits for the next reconcile.
        self._is_red = False
        self._next_red: float | None = None

    def run(self) -> None:
        self._check.due = self._restarter.timer.due = time.monotonic()
        self._look_at_address(is_first=True)
        systemd.Notifier().ready()
        log.info("watching")
        take_snapshots(self._member)
        try:
            while True:
                self._look_at_clock()
                self._advance()
                self._sleep()
        finally:
            self._stop_child()
            self._restarter.stop()

    def _sleep(self) -> None:
        running = self._restarter.running
        times = [None if running or self._child else self._check.due]
        if self._may_restart():
            times.append(self._restarter.timer.due)
        wait = min((each - time.monotonic() for each in times if each is not None), default=None)
        with ExitStack() as stack:
            sources = [self._netlink.fileno(), self._clock.fileno()]
            if self._child:
                sources.append(self._child.fileno())
            if running:
                sources.append(os.pidfd_open(running.pid))
                stack.callback(os.close, sources[-1])
            ready = select.select(sources, [], [], wait if wait is None else max(0, wait))[0]
        if self._child and self._child.fileno() in ready:
            self._finish_reconcile(self._child)
        if self._netlink.fileno() in ready:
            netlink.drain(self._netlink)
            self._look_at_address()

    def _look_at_address(self, is_first: bool = False) -> None:
        previous = address.remembered()
        found = self._member.settings.node_ip or address.choose(previous, self._earlier_addresses)
        if found == previous:
            self._earlier_addresses = address.all_present()
        old, self._seen = self._seen, found
        if found is None and (old or is_first):
            family = "" if not previous else "IPv6 " if ":" in previous else "IPv4 "
            log.info(f"this node has no {family}address; waiting for one")
            self._stop_child()
        elif found and found != old:
            if (old := old or self._restarter.address) == found:
                log.info(f"the address is {found} again")
            elif old:
                log.info(f"the address changed from {old} to {found}")
            may_wait = not self._member.settings.node_ip and address.changes_family(previous, found)
            self._event(address.OTHER_FAMILY_WAIT if may_wait else SETTLE)

    def _look_at_clock(self) -> None:
        step = self._clock.step()
        if abs(step) > _LARGE_STEP:
            log.info(f"the clock was stepped by {step:+.1f} s")
            self._restarter.request("clock")
            self._event(SETTLE)
        elif abs(step) > _NOTICEABLE_STEP:
            log.warn(f"the clock was stepped by {step:+.1f} s, too little to restart for")
        if self._next_red is not None and time.time() >= self._next_red:
            log.info("a certificate has reached the red zone")
            self._next_red, self._is_red = None, True
            self._check.due = self._check.due if self._is_urgent else time.monotonic()

    def _event(self, quiet: float) -> None:
        self._stop_child()  # It may be waiting for the datastore, and a kill does it no harm.
        self._is_urgent = True
        self._check.after_burst(time.monotonic(), quiet)

    def _may_restart(self) -> bool:
        is_busy = self._restarter.running or self._is_urgent or (self._child and self._is_red)
        return not is_busy and not (self._seen is None and self._restarter.address)

    def _advance(self) -> None:
        if self._restarter.has_just_ended():
            self._metrics.refresh()
        if not self._child and not self._restarter.running and self._check.is_due(time.monotonic()):
            self._start_reconcile()
        if self._may_restart() and self._restarter.timer.is_due(time.monotonic()):
            self._restarter.start(self._seen)

    def _start_reconcile(self) -> None:
        self._check.started()
        if not self._member.settings.node_ip:
            # Its route may have come after the address did, and may tell of a better one.
            self._seen = address.choose(address.remembered(), self._earlier_addresses)
            if self._seen:
                address.remember_as(self._seen)
        if not self._member.is_server and not state.exists(_KUBELET_CONF):
            self._check.due = time.monotonic() + self._member.settings.check_interval
            self._reconciled()
            return
        self._child = Child(spare_yellow=not self._is_red, is_urgent=self._is_urgent)

    def _finish_reconcile(self, child: Child) -> None:
        report, now = child.finish(), time.monotonic()
        self._child = None
        self._restarter.notice_changed_files(self._seen)
        if report and report.restart_due and not self._restarter.running:
            self._restarter.request("certificates")
        red = report.next_red if report else None
        is_overdue = red is not None and red <= time.time()
        if not report or is_overdue or (self._is_urgent and report.datastore == "unreachable"):
            log.warn(f"reconcile could not do all; trying again in {self._check.failed(now):g} s")
        else:
            self._check.succeeded()
            interval = self._member.settings.check_interval
            self._check.due = now + (
                min(interval, _REKEY_INTERVAL) if report.check_soon else interval
            )
            self._is_red = False
        if report and not is_overdue:
            self._next_red = red
            self._clock.set_alarm(red)
        self._reconciled()

    def _reconciled(self) -> None:
        """Let a pending restart go ahead, even if the reconcile has failed."""
        self._metrics.refresh()
        self._is_urgent = False
        self._restarter.timer.due = self._restarter.timer.due or time.monotonic()

    def _stop_child(self) -> None:
        if self._child:
            self._child.kill()
            self._child = None
            self._check.due = time.monotonic() + self._member.settings.check_interval
