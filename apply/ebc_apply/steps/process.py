"""Running one program, with its output in the journal and in the log."""

import ctypes
import fcntl
import os
import select
import signal
import stat
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from ebc_apply.job import Interrupted
from ebc_core import state
from ebc_core.runtime import files, report
from ebc_core.runtime.errors import Failure

_TAIL = 1 << 16
_POLL = 0.1
# A script that ends with `reboot` gets this long to exit by itself, and as long after SIGTERM.
_GRACE = 3.0
_PR_SET_PDEATHSIG = 1


class ProgramFailed(Failure):
    def __init__(self, message: str, code: int | None = None, tail: bytes = b"") -> None:
        super().__init__(message)
        self.code, self.tail = code, tail


class Result(NamedTuple):
    code: int  # Negative for a signal.
    tail: bytes  # The end of its output.

    def check(self, prefix: str = "") -> None:
        if self.code < 0:
            raise ProgramFailed(
                f"{prefix}killed by signal {-self.code}", 128 - self.code, self.tail
            )
        if self.code:
            raise ProgramFailed(f"{prefix}exit code {self.code}", self.code, self.tail)


def run(
    title: str, arguments: Sequence[str], variables: Mapping[str, str], limit: float | None = None
) -> Result:
    """Run a program, with its output in the commands' log.

    Only `title` is logged. What the program leaves in the background is not waited for.
    """
    files.make_directory(os.path.dirname(state.COMMANDS_LOG), 0o700)
    with (
        open(state.COMMANDS_LOG, "ab", 0, opener=_for_root_only) as log_file,
        _stop_requests() as stop,
    ):
        with suppress(OSError):  # A full disk must not keep a command from freeing it.
            log_file.write(f"--- {report.timestamp()} {title}\n".encode(errors="replace"))
        child = _start(arguments, variables)
        assert child.stdout
        with child.stdout as pipe:
            output = _Output(pipe.fileno(), log_file)
            started = time.monotonic()
            while output.copy_while_alive(child):
                now = time.monotonic()
                if stop and now > stop[0] + _GRACE:
                    _end(child, output)
                elif limit and now > started + limit:
                    _end(child, output)
                    raise ProgramFailed(
                        f"it did not finish in {limit:g} s, and was stopped", tail=output.tail
                    )
            output.finish()
    if stop and child.returncode:
        raise Interrupted(f"stopped during {title}")
    return Result(child.returncode, output.tail)


def is_asked_to_stop() -> bool:
    return bool(_stop_times)


_stop_times: list[float] = []


def note_stop_request(*_: object) -> None:
    _stop_times.append(time.monotonic())


@contextmanager
def _stop_requests() -> Iterator[list[float]]:
    earlier = {
        each: signal.signal(each, note_stop_request) for each in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield _stop_times
    finally:
        for each, handler in earlier.items():
            signal.signal(each, handler)


def _for_root_only(path: str, flags: int) -> int:
    descriptor = os.open(path, flags | os.O_NOFOLLOW, 0o600)
    os.fchmod(descriptor, 0o600)
    return descriptor


def _start(arguments: Sequence[str], variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    prctl = ctypes.CDLL(None).prctl
    try:
        return subprocess.Popen(
            arguments,
            env={"HOME": "/root", **os.environ, **variables},
            cwd="/",
            umask=0o022,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            # If we are killed, it must not go on beside the command that the next run starts.
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
    except OSError as error:
        code = 127 if isinstance(error, FileNotFoundError) else 126  # As a shell has them.
        raise ProgramFailed(
            f"exit code {code}, as its program or interpreter cannot be run: {error.strerror}", code
        ) from None


class _Output:
    def __init__(self, pipe: int, log_file: BinaryIO) -> None:
        self._pipe, self._log_file = pipe, log_file
        self._is_open = True
        self._echo = 1 if _is_in_a_unit() else 2  # A unit's stderr also goes to the console.
        self.tail = b""

    def copy_while_alive(self, child: subprocess.Popen[bytes]) -> bool:
        """Take a moment's output, and say whether the program still runs."""
        if self._is_open:
            self._copy(_POLL, _TAIL)
        else:
            with suppress(subprocess.TimeoutExpired):
                child.wait(_POLL)
        return child.poll() is None

    def finish(self) -> None:
        for _ in range(2):  # All that the pipe can hold, and then its end.
            self._copy(0, fcntl.fcntl(self._pipe, fcntl.F_GETPIPE_SZ))
        if self._is_open:
            # A daemon has the other end, and would die of SIGPIPE if nobody read this one.
            subprocess.Popen(
                ["cat"],
                stdin=self._pipe,
                stdout=self._log_file,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def _copy(self, wait: float, most: int) -> None:
        if not select.select([self._pipe], [], [], wait)[0]:
            return
        data = os.read(self._pipe, most)
        self._is_open = bool(data)
        self.tail = (self.tail + data)[-_TAIL:]
        with suppress(OSError):
            self._log_file.write(data)
        with suppress(OSError), open(self._echo, "wb", closefd=False) as echo:
            echo.write(data)


def _is_in_a_unit() -> bool:
    """Whether both our streams go to the journal. systemd's variable then names stderr."""
    stdout, stderr = os.fstat(1), os.fstat(2)
    is_journal = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    return is_journal and stat.S_ISSOCK(stdout.st_mode)


def _end(child: subprocess.Popen[bytes], output: _Output) -> None:
    """End the program and all that it started."""
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGTERM)
        end = time.monotonic() + _GRACE
        while output.copy_while_alive(child) and time.monotonic() < end:
            pass
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
