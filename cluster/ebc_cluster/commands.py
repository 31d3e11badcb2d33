"""Running the user's commands: argument lists, with a timeout, and never through a shell."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ebc_cluster import config_file, guardian
from ebc_cluster.host.member import Member
from ebc_cluster.pki.listing import ca_hash
from ebc_core import state
from ebc_core.runtime import files, log, node, report
from ebc_core.runtime.errors import Failure
from ebc_core.sections.cluster import COMMAND_PLACEHOLDERS, CONFIG_FILE

_LARGEST_LOG = 1 << 20


def filled(member: Member, command: Sequence[str]) -> list[str]:
    if any("{ca-hash}" in argument for argument in command):
        command = [argument.replace("{ca-hash}", ca_hash(member)) for argument in command]
    command = [member.fill(argument, COMMAND_PLACEHOLDERS) for argument in command]
    if member.settings.bootstrap.config and any(CONFIG_FILE in argument for argument in command):
        path = config_file.write(member)
        command = [argument.replace(CONFIG_FILE, path) for argument in command]
    return command


def open_log(name: str) -> int:
    path = node.path(f"{state.CLUSTER_LOGS}/{name}.log")
    files.make_directory(node.path(state.CLUSTER_DIRECTORY), 0o700)
    files.make_directory(node.path(state.CLUSTER_LOGS), 0o700)
    with suppress(FileNotFoundError):
        if os.path.getsize(path) > _LARGEST_LOG:
            os.replace(path, f"{path}.old")
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


def wait_for_abandoned() -> None:
    """Wait until the commands of a killed bootstrap have been ended by their guardians."""
    for name in ("init", "after-init", "join", "cleanup"):
        if files.is_locked(folder := node.path(f"{state.CLUSTER_RUNNING}/{name}")):
            with files.lock(folder):
                pass


def _start_guardian(name: str) -> subprocess.Popen[bytes]:
    files.make_directory(folder := node.path(f"{state.CLUSTER_RUNNING}/{name}"), 0o700)
    with files.opened_directory(folder) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return subprocess.Popen(
            [sys.executable, "-I", "-S", guardian.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )


class Running:
    """A started command. Its output may hold secrets, so it goes to a private file."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        seconds: float,
        extra: Mapping[str, str] = {},
        is_quiet: bool = False,
    ) -> None:
        self._name, self._seconds = f"{name}-command", seconds
        self._log = node.path(f"{state.CLUSTER_LOGS}/{name}.log")
        (log.debug if is_quiet else log.info)(f"running {self._name}")
        environment = {k: v for k, v in os.environ.items() if k != "NOTIFY_SOCKET"} | dict(extra)
        with open(open_log(name), "ab") as output:
            output.write(f"--- {report.timestamp()}\n".encode())
            output.flush()
            self._guardian = _start_guardian(name)
            assert self._guardian.stdin
            pipe = self._guardian.stdin.fileno()
            self.end = time.monotonic() + seconds
            try:
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=environment,
                    start_new_session=True,
                    # The child reports its own id, so the guardian has it even if we are killed.
                    preexec_fn=lambda: os.write(pipe, b"%d" % os.getpid()),
                )
            except OSError as error:
                self._dismiss_guardian()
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
            self._dismiss_guardian()
            if code == 0:
                return True
            problem = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
        raise Failure(f"{self._name} {problem}; its output is in {self._log}")

    def stop(self) -> None:
        """End it, with all that it started, unless it has ended by itself."""
        if self.process.returncode is None:
            guardian.end_session(self.process.pid)
            self.process.kill()
            self.process.wait()
        self._dismiss_guardian()

    def _dismiss_guardian(self) -> None:
        """Stop the guardian alone. What a finished command left running may be a service."""
        with self._guardian:
            self._guardian.kill()


def run(member: Member, name: str, command: Sequence[str]) -> None:
    running = Running(name, filled(member, command), member.settings.command_timeout)
    try:
        while not running.has_succeeded(60):
            log.info(f"{name}-command is still running")
    finally:
        running.stop()
