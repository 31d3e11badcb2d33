"""Running the providers, all at once, and keeping each within its bounds."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import import_module

from ebc_core.runtime import conditions, limits, log, node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.settings import by_name, settings_json
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table
from ebc_orchestrator.discover import Provider

# Time for a provider to report its own timeout, which says more than ours; and for pipes to close.
_GRACE = 1.0
_TICK = 0.1
_NOT_YET = 75  # EX_TEMPFAIL
_SECONDS_BETWEEN_STARTS = 0.2
_SCHEMA = "ebc_core.schema.parsing"
_STDERR_LIMIT = 1 << 20
_SECONDS_OF_SILENCE_TO_REPORT = 5.0


class Run:
    """One provider's run. It ends with a layer, an error, or neither when there is no data."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.layer: Layer | None = None
        self.error: str | None = None
        self.skipped: str | None = None  # Why it was not started.
        self.seconds = 0.0
        self._stdout = bytearray()
        self._stderr = bytearray()
        self._relayed = 0
        self._said_before: set[str] = set()  # What it logged when it was last not ready.
        self._last_heard = time.monotonic()

    def should_start(self) -> bool:
        try:
            self.skipped = self.provider.reason_to_skip()
        except Failure as failure:
            self.error = str(failure)
        if self.skipped:
            log.debug(f"{self.provider.name} is not started: {self.skipped}")
        return not (self.skipped or self.error)

    def execute(self, environment: dict[str, str], cancelled: threading.Event) -> None:
        self.error = "it did not finish"
        started = time.monotonic()
        try:
            while (code := self._run_once(environment, started, cancelled)) == _NOT_YET:
                self._pause(started, cancelled)
            if code:
                raise Failure(self._describe_exit(code))
            self.layer = settings_json.loads(self.provider.name, bytes(self._stdout))
            self.error = None
        except Failure as failure:
            self.error = str(failure)
        self._stdout.clear()
        self.seconds = time.monotonic() - started

    def _run_once(
        self, environment: dict[str, str], started: float, cancelled: threading.Event
    ) -> int:
        self._stdout.clear()
        self._stderr.clear()
        self._relayed = 0
        with self._start(environment) as process:
            try:
                self._read_until_exit(process, started, cancelled)
            except Failure as failure:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise Failure(f"stopped: {failure}{self._last_log_line()}") from None
            finally:
                self._pass_on_log(len(self._stderr))
        return process.returncode

    def _pause(self, started: float, cancelled: threading.Event) -> None:
        """Before a provider that was not ready is started again."""
        self._said_before = set(self._stderr.decode(errors="replace").splitlines())
        if cancelled.wait(_SECONDS_BETWEEN_STARTS):
            raise Failure("stopped: the run was interrupted")
        if time.monotonic() - started > node.timeout():
            raise Failure(
                f"it timed out after {node.timeout():g} s (see --timeout), "
                f"still not ready (exit {_NOT_YET}){self._last_log_line()}"
            )

    def _start(self, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                self.provider.command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            raise Failure(
                f"cannot start {describe_error(error)}; "
                "a script needs a #! line that names an installed program, and LF line ends"
            ) from None

    def _read_until_exit(
        self, process: subprocess.Popen[bytes], started: float, cancelled: threading.Event
    ) -> None:
        assert process.stdout and process.stderr
        budget = node.timeout()
        last_seen_running = time.monotonic()
        with selectors.PollSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ, self._stdout)
            selector.register(process.stderr, selectors.EVENT_READ, self._stderr)
            while selector.get_map() or not _exits_soon(process):
                events = selector.select(_TICK) if selector.get_map() else []
                now = time.monotonic()
                for key, _ in events:
                    if chunk := os.read(key.fd, 1 << 16):
                        key.data.extend(chunk)
                    else:
                        selector.unregister(key.fileobj)
                if len(self._stdout) > limits.PROVIDER_OUTPUT:
                    raise Failure(
                        f"it printed over the limit of {limits.PROVIDER_OUTPUT >> 20} MiB"
                    )
                if len(self._stderr) > _STDERR_LIMIT:
                    raise Failure(f"it logged over the limit of {_STDERR_LIMIT >> 20} MiB")
                self._pass_on_log(self._stderr.rfind(b"\n", self._relayed) + 1)
                if process.poll() is None:
                    last_seen_running = now
                elif now - last_seen_running > _GRACE and not events:
                    raise Failure("it exited, but left a child process that holds its output open")
                if now - started > budget + _GRACE:
                    raise Failure(f"it timed out after {budget:g} s (see --timeout)")
                if cancelled.is_set():
                    raise Failure("the run was interrupted")
                if now - self._last_heard > _SECONDS_OF_SILENCE_TO_REPORT:
                    log.info(f"waiting for {self.provider.name} ({now - started:.0f} s)")
                    self._last_heard = now

    def _pass_on_log(self, end: int) -> None:
        for line in self._stderr[self._relayed : end].decode(errors="replace").splitlines():
            if line not in self._said_before:
                log.write(f"[{self.provider.name}] {line}")
                self._last_heard = time.monotonic()
        self._relayed = max(self._relayed, end)

    def _last_log_line(self) -> str:
        lines = self._stderr[-2000:].decode(errors="replace").strip().splitlines()
        return f": {lines[-1].removeprefix('error: ')}" if lines else ""

    def _describe_exit(self, code: int) -> str:
        reason = f"exit {code}" if code > 0 else f"killed by signal {-code}"
        reason += self._last_log_line()
        # Bottlerocket's providers print their error on stdout. JSON there could be settings.
        printed = self._stdout[:2000].decode(errors="replace").strip()
        lines = (line.lstrip() for line in printed.splitlines())
        if printed and '{"' not in printed and not any(x.startswith(("{", '"')) for x in lines):
            reason += f": {printed}"
        return reason


def _exits_soon(process: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_TICK)
    return process.returncode is not None


def run_all(providers: Sequence[Provider]) -> list[Run]:
    environment = os.environ | {
        node.ROOT_VARIABLE: node.root(),
        node.TIMEOUT_VARIABLE: f"{node.timeout():g}",
        log.VARIABLE: log.level(),
    }
    runs = [Run(provider) for provider in providers if not provider.masked]
    started = list(filter(Run.should_start, runs))
    environment[conditions.STARTED_VARIABLE] = "/".join(
        os.path.basename(run.provider.target) for run in started
    )
    cancelled = threading.Event()
    threads = []
    try:
        for run in started:
            threads.append(threading.Thread(target=run.execute, args=(environment, cancelled)))
            threads[-1].start()
        if threads and not node.is_offline():
            # The schema is slow to load, and we must wait anyway. Not in this thread: an import
            # can swallow the KeyboardInterrupt that stops the run.
            threads.append(threading.Thread(target=import_module, args=[_SCHEMA]))
            threads[-1].start()
        for thread in threads:
            thread.join()
    except KeyboardInterrupt:
        cancelled.set()
        time.sleep(2 * _TICK)  # An interrupted join cannot be repeated reliably.
        raise
    return runs


def layers(runs: Sequence[Run]) -> list[Layer]:
    """The layers, only if every provider succeeded."""
    if failed := [f"{run.provider.name}: {run.error}" for run in runs if run.error]:
        raise Failure("\n".join([f"{len(failed)} of {len(runs)} providers failed:", *failed]))
    found = [run.layer for run in runs if run.layer]
    if any(layer.vendor for layer in found):
        from ebc_core.settings import vendor_entries  # Most platforms have no vendor data.

        return vendor_entries.without_conflicts(found)
    return found


def missing_required(settings: Table, answered: Iterable[str]) -> list[str]:
    """Those in `required-providers` that are not among these. A name may leave out its number."""
    names = {each for name in answered for each in (name, name.partition("-")[2])}
    required = (by_name.members(*found) for found in by_name.find(settings, "required-providers"))
    return [name for each in required for name in each if name not in names]
