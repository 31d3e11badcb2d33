"""`reconcile` in a child process, so that the watcher stays small."""

import subprocess
import sys

import msgspec

from ebc_core.runtime import node

# A new address often cuts a node off from its datastore, which the leaves can do without.
_URGENT_TIMEOUT = 0.5


class Report(msgspec.Struct):
    datastore: str | None
    next_red: float | None


class Child:
    """A running `reconcile`. select() finds it readable when it is about to end."""

    def __init__(self, spare_yellow: bool, is_urgent: bool) -> None:
        command = [sys.executable, "-I" if sys.flags.isolated else "-P", "-m", "ebc_cluster.main"]
        command += ["reconcile", "--format=json", "--mark-change"]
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
        self._process.kill()
        self._process.communicate()
