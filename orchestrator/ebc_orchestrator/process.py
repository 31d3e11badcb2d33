"""One provider's process: starting it, reading its output, and keeping it within its bounds."""

import os
import re
import signal
import time
from contextlib import suppress
from functools import partial

from ebc_core.runtime import child, limits, log
from ebc_core.runtime.errors import Failure, describe_error
from ebc_orchestrator import launchers
from ebc_orchestrator.discover import Provider

GRACE = 1.0  # For a provider to report its own timeout, which says more; and for pipes to close.
_STDERR_LIMIT = 1 << 20


class Process:
    def __init__(self, provider: Provider, environment: dict[str, str], said: set[str]) -> None:
        """Start it, with these variables added. Log lines in `said` are not passed on again."""
        self._name, self._said = provider.name, said
        self.stdout, self._stderr, self._relayed = bytearray(), bytearray(), 0
        self.last_heard = self.last_read = time.monotonic()
        self._code: int | None = None
        self._exited = 0.0
        (out, their_out), (err, their_err) = os.pipe(), os.pipe()
        self.pipes = {out: self.stdout, err: self._stderr}
        streams = {0: os.open(os.devnull, os.O_RDONLY), 1: their_out, 2: their_err}
        try:
            self._pid = _start(provider, environment, streams)
        except OSError as error:
            self._close()
            raise Failure(
                f"cannot start {describe_error(error)}; "
                "a script needs a #! line that names an installed program, and LF line ends"
            ) from None
        finally:
            for descriptor in streams.values():
                os.close(descriptor)

    def advance(self, readable: set[int]) -> int | None:
        """Read what is there. Return the exit code once the process and its output have ended."""
        now = time.monotonic()
        for pipe in readable & self.pipes.keys():
            self.last_read = now
            if chunk := os.read(pipe, 1 << 16):
                self.pipes[pipe].extend(chunk)
            else:
                del self.pipes[pipe]
                os.close(pipe)
        if len(self.stdout) > limits.PROVIDER_OUTPUT:
            raise self.stop(f"it printed over the limit of {limits.PROVIDER_OUTPUT >> 20} MiB")
        if len(self._stderr) > _STDERR_LIMIT:
            raise self.stop(f"it logged over the limit of {_STDERR_LIMIT >> 20} MiB")
        self._pass_on_log(self._stderr.rfind(b"\n", self._relayed) + 1)
        if self._code is None and (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
            self._code, self._exited = os.waitstatus_to_exitcode(ended[1]), now
        if self._code is not None and not self.pipes:
            self._pass_on_log(len(self._stderr))
            return self._code
        if self._code is not None and now - self._exited > GRACE and self.last_read < now:
            raise self.stop("it exited, but left a child process that holds its output open")
        return None

    def stop(self, reason: str) -> Failure:
        """Kill it with its process group, and return the failure to report."""
        if self._code is None:
            os.kill(self._pid, signal.SIGKILL)  # A new fork may not lead its group yet.
        with suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)
        if self._code is None:
            self._code = child.wait(self._pid)
        self._close()
        self._pass_on_log(len(self._stderr))
        return Failure(f"stopped: {reason}{self.last_log_line()}")

    def is_salvaging(self) -> bool:
        """Tell whether it has failed, and is reading its data again for safe mode."""
        return self.stdout.startswith(b'{"salvaged"')

    def log_lines(self) -> list[str]:
        return self._stderr.decode(errors="replace").splitlines()

    def warnings(self) -> list[str]:
        """Return each entry of its log that starts with `warn: `, with its indented lines."""
        return re.findall(r"(?m)^warn: (.*(?:\n  .*)*)", self._stderr.decode(errors="replace"))

    def last_log_line(self) -> str:
        lines = self._stderr[-2000:].decode(errors="replace").strip().splitlines()
        return f": {lines[-1].removeprefix('error: ')}" if lines else ""

    def failure(self, code: int) -> Failure:
        reason = f"exit {code}" if code > 0 else f"killed by signal {-code}"
        reason += self.last_log_line()
        # Bottlerocket's providers print their error on stdout. JSON there could be settings.
        printed = self.stdout[:2000].decode(errors="replace").strip()
        lines = (line.lstrip() for line in printed.splitlines())
        if printed and '{"' not in printed and not any(x.startswith(("{", '"')) for x in lines):
            reason += f": {printed}"
        return Failure(reason)

    def _pass_on_log(self, end: int) -> None:
        for line in self._stderr[self._relayed : end].decode(errors="replace").splitlines():
            if line not in self._said and not (
                line.startswith("warn: ") and log.level() == "error"
            ):
                log.write(f"[{self._name}] {line}")
                self.last_heard = time.monotonic()
        self._relayed = max(self._relayed, end)

    def _close(self) -> None:
        while self.pipes:
            os.close(self.pipes.popitem()[0])


def _start(provider: Provider, environment: dict[str, str], streams: dict[int, int]) -> int:
    if provider.launcher:
        return child.fork(partial(launchers.call, provider.launcher, environment), streams)
    return os.posix_spawn(
        provider.program,
        [provider.program],
        os.environ | environment,
        file_actions=[(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in streams.items()],
        setsid=True,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these.
    )
