"""Running the user's commands: argument lists, with a timeout, and never through a shell."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ebc_cluster.member import Member
from ebc_core.runtime import files, log, node, report, state
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.schema.cluster import COMMAND_PLACEHOLDERS

_LOGS = f"{state.CLUSTER_DIRECTORY}/logs"
_LARGEST_LOG = 1 << 20
_TIME_TO_STOP = 5


def filled(member: Member, command: Sequence[str]) -> list[str]:
    return [member.fill(argument, COMMAND_PLACEHOLDERS) for argument in command]


def open_log(name: str) -> int:
    path = node.path(f"{_LOGS}/{name}.log")
    files.make_directory(node.path(state.CLUSTER_DIRECTORY), 0o700)
    files.make_directory(node.path(_LOGS), 0o700)
    with suppress(FileNotFoundError):
        if os.path.getsize(path) > _LARGEST_LOG:
            os.replace(path, f"{path}.old")
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


class Running:
    """A started command. Its output may hold secrets, so it goes to a private file."""

    def __init__(
        self, name: str, command: Sequence[str], seconds: float, extra: Mapping[str, str] = {}
    ) -> None:
        self._name, self._seconds = f"{name}-command", seconds
        self._log = node.path(f"{_LOGS}/{name}.log")
        self.end = time.monotonic() + seconds
        log.info(f"running {self._name}")
        environment = {k: v for k, v in os.environ.items() if k != "NOTIFY_SOCKET"} | dict(extra)
        with open(open_log(name), "ab") as output:
            output.write(f"--- {report.timestamp()}\n".encode())
            output.flush()
            try:
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                raise Failure(f"{self._name} cannot start: {error.strerror}") from None

    def has_succeeded(self, wait: float = 0) -> bool:
        """False while it runs. Raises if it has failed, or is out of time."""
        try:
            code = self.process.wait(max(0, min(wait, self.end - time.monotonic())))
        except subprocess.TimeoutExpired:
            if time.monotonic() < self.end:
                return False
            self.stop()
            problem = f"timed out after {self._seconds:g} s (see command-timeout)"
        else:
            if code == 0:
                return True
            problem = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
        raise Failure(f"{self._name} {problem}; its output is in {self._log}")

    def stop(self) -> None:
        """End it, with all that it started, unless it has ended by itself."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.process.pid, signal.SIGTERM)
                self.process.wait(_TIME_TO_STOP)
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def run(member: Member, name: str, command: Sequence[str]) -> None:
    running = Running(name, filled(member, command), member.settings.command_timeout)
    try:
        while not running.has_succeeded(60):
            log.info(f"{name}-command is still running")
    finally:
        running.stop()
