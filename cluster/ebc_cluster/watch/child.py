"""The watcher's work is done in child processes, so that the watcher itself stays small."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping

import msgspec

from ebc_cluster.host import existing, snapshot_folder
from ebc_cluster.host.member import Member
from ebc_core import state
from ebc_core.runtime import files, log, node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.sections.cluster import Snapshots

# A new address often cuts a node off from its datastore, which the leaves can do without.
_URGENT_TIMEOUT = 0.5
_SNAPSHOT_PAUSE = 300.0  # Between looks at the folder, and for etcd to start after a boot.
_SNAPSHOT_RETRY = 60.0


class Report(msgspec.Struct):
    datastore: str | None
    next_red: float | None
    restart_due: bool = False  # The services do not run with a rekey's latest stage yet.
    check_soon: bool = False  # A rekey or a change of token is under way.


def _command(*arguments: str) -> list[str]:
    isolation = "-I" if sys.flags.isolated else "-P"
    return [sys.executable, isolation, "-m", "ebc_cluster.main", *arguments]


class Child:
    """A running `reconcile`. select() finds it readable when it is about to end."""

    def __init__(self, spare_yellow: bool, is_urgent: bool) -> None:
        command = _command("reconcile", "--format=json", "--mark-change")
        command += ["--spare-yellow"] * spare_yellow
        command += [f"--timeout={min(node.timeout(), _URGENT_TIMEOUT)}"] * is_urgent
        self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)

    def fileno(self) -> int:
        assert self._process.stdout
        return self._process.stdout.fileno()

    def finish(self) -> Report | None:
        """None if it has failed, for a reason that it has logged."""
        printed = self._process.communicate()[0]
        return None if self._process.returncode else msgspec.json.decode(printed, type=Report)

    def kill(self) -> None:
        """Stop it, also if a signal has interrupted `finish`."""
        with self._process:
            self._process.kill()


def start_restart(variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Start `ebc-cluster restart`. It stops when its stdin closes, as when the watcher dies."""
    command, environment = _command("restart", "--until-stdin-closes"), os.environ | dict(variables)
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)


def take_snapshots(member: Member) -> None:
    """Start a thread that has a snapshot taken whenever the last one is `interval` old."""
    if settings := member.settings.snapshots:
        threading.Thread(target=_keep_taking, args=[member, settings], daemon=True).start()


def _keep_taking(member: Member, settings: Snapshots) -> None:
    wait = _SNAPSHOT_PAUSE
    while True:
        time.sleep(min(wait or _SNAPSHOT_RETRY, settings.interval, _SNAPSHOT_PAUSE))
        wait = 0.0
        try:
            is_up = existing.is_in_cluster(member) and not state.exists(state.CLUSTER_LEFT)
            if is_up and not snapshot_folder.seconds_until_due(member, settings):
                subprocess.run(_command("etcd", "snapshot"), stdin=subprocess.DEVNULL)
            wait = snapshot_folder.seconds_until_due(member, settings)
        except (Failure, OSError) as error:
            log.warn(f"no snapshot was taken: {describe_error(error)}")


class Metrics:
    """Keeps the output of `health` in a file, from a thread, so that no event waits for it."""

    def __init__(self, name: str | None) -> None:
        self._is_due = threading.Event()
        if name:
            threading.Thread(target=self._keep_writing, args=[name], daemon=True).start()

    def refresh(self) -> None:
        self._is_due.set()

    def _keep_writing(self, name: str) -> None:
        command = _command("health", "--format=prometheus", "--log-level=error")
        while self._is_due.wait():
            self._is_due.clear()
            try:
                done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
                # With no output, an old file would go on saying that all is well.
                files.write(node.path(name), done.stdout or b"ebc_healthy 0\n", 0o644)
            except OSError as error:
                log.warn(f"cluster.metrics-file is not written: {describe_error(error)}")
