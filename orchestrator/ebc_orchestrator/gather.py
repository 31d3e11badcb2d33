"""Running the providers, all at once. It uses no thread, so that it can fork at any time."""

import os
import select
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ebc_core.runtime import conditions, log, node, offline
from ebc_core.runtime.errors import Failure
from ebc_core.settings import by_name, settings_json
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table
from ebc_orchestrator import launchers
from ebc_orchestrator.discover import Provider
from ebc_orchestrator.process import GRACE, Process

if TYPE_CHECKING:
    from ebc_orchestrator.signed_only import Gate

_TICK = 0.1
_SECONDS_BETWEEN_STARTS = 0.2
_SECONDS_OF_SILENCE_TO_REPORT = 5.0
_SECONDS_OFFLINE = 60.0
_SECONDS_TO_SALVAGE = 30.0


class Run:
    """One provider's run. It ends with a layer, an error, or neither when there is no data.

    In the offline pass it may first run without the network. One of ours is started a second time
    only if it has failed, or has left something out.
    """

    def __init__(self, provider: Provider, gate: "Gate | None" = None) -> None:
        self.provider, self._gate = provider, gate
        self.layer: Layer | None = None
        self.error: str | None = None
        self.salvaged: Table = {}  # What it could read, although it has failed.
        self.skipped: str | None = None  # Why it was not started.
        self.seconds = 0.0
        self.is_offline = False
        self.ends_offline = False  # What it gives in the offline pass is all that is wanted.
        self.process: Process | None = None
        self.next_start = 0.0
        self._said: set[str] = set()  # What it logged when it was last started.
        self._started = self._budget_start = time.monotonic()
        try:
            self.skipped = provider.reason_to_skip()
        except Failure as failure:
            self.error = str(failure)
        if self.skipped:
            log.debug(f"{provider.name} is not started: {self.skipped}")
        self.has_ended = bool(self.skipped or self.error)

    def readable(self) -> Layer | None:
        """Return its layer or, after a failure, as much of that as could be read."""
        salvaged = Layer(self.provider.name, "", self.salvaged) if self.salvaged else None
        return self.layer or salvaged

    def advance(self, readable: set[int], environment: dict[str, str], budget: float) -> None:
        """Start the provider if it is time to, or take what it has printed."""
        if self.is_offline:
            budget = min(budget, _SECONDS_OFFLINE)
            environment = environment | {offline.VARIABLE: "1"}
        try:
            if self.process:
                self._watch(self.process, readable, budget)
            elif time.monotonic() >= self.next_start:
                environment = environment | {node.TIMEOUT_VARIABLE: f"{budget:g}"}
                self.process = Process(self.provider, environment, self._said)
        except Failure as failure:
            self._end(str(failure))

    def _watch(self, process: Process, readable: set[int], budget: float) -> None:
        code, now = process.advance(readable), time.monotonic()
        spent, timed_out = (
            now - self._budget_start,
            f"it timed out after {budget:g} s (see --timeout)",
        )
        if code is None:
            if spent > budget + GRACE + _SECONDS_TO_SALVAGE * process.is_salvaging():
                raise process.stop(timed_out)
            if now - process.last_heard > _SECONDS_OF_SILENCE_TO_REPORT:
                log.info(f"waiting for {self.provider.name} ({now - self._started:.0f} s)")
                process.last_heard = now
            return
        self._said = set(process.log_lines())
        is_ours = self.provider.launcher is not None
        is_partial = code == conditions.NOT_YET and self.is_offline and is_ours
        if code == 0 or is_partial:
            self.layer = self._layer_in(bytes(process.stdout))
            self._end(None, is_whole=is_ours and not is_partial)
            if self.has_ended:
                log.keep(f"{self.provider.name}: {text}" for text in process.warnings())
        elif code != conditions.NOT_YET:
            self.salvaged = settings_json.loads_salvaged(output := bytes(process.stdout)) or {}
            if self._gate:
                self.salvaged = self._gate.salvaged(self.salvaged, self.provider.role, output)
            raise process.failure(code)
        elif spent + _SECONDS_BETWEEN_STARTS > budget:
            raise Failure(f"{timed_out}, still not ready (exit {code}){process.last_log_line()}")
        else:
            self.process, self.next_start = None, now + _SECONDS_BETWEEN_STARTS

    def _layer_in(self, output: bytes) -> Layer | None:
        layer = settings_json.loads(self.provider.name, output)
        return (
            self._gate.layer(layer, self.provider.role, output) if self._gate and layer else layer
        )

    def _end(self, error: str | None, is_whole: bool = False) -> None:
        self.process, self.has_ended = None, is_whole or self.ends_offline or not self.is_offline
        if self.has_ended:
            self.error, self.layer = error, None if error else self.layer
        elif error:
            log.info(f"{self.provider.name} has failed in the offline pass: {error}")
        self.is_offline, self._budget_start = False, time.monotonic()
        self.seconds = self._budget_start - self._started


def run_all(
    providers: Sequence[Provider],
    budget: float | None = None,
    after_offline_pass: Callable[[list[Layer]], None] | None = None,
    only_offline: bool = False,
) -> list[Run]:
    """Run each provider to its end. There is an offline pass only if someone takes its layers."""
    providers = [each for each in providers if not only_offline or each.header.runs_offline]
    gate = None
    if node.takes_only_signed():
        from ebc_orchestrator.signed_only import Gate  # Most images have no allowed signers.

        gate = Gate()
    runs = [Run(provider, gate) for provider in providers if not provider.masked]
    active = [run for run in runs if not run.has_ended]
    names = "/".join(os.path.basename(run.provider.target) for run in active)
    environment = {
        node.ROOT_VARIABLE: node.root(),
        log.VARIABLE: max(log.level(), "warn", key=log.LEVELS.index),  # Warnings are always kept.
        conditions.STARTED_VARIABLE: names,
        offline.VARIABLE: "",
        settings_json.PROOF_VARIABLE: gate.proof if gate else "",
    }
    for run in active:
        run.is_offline = (
            bool(only_offline or after_offline_pass) and run.provider.header.runs_offline
        )
        run.ends_offline = only_offline
        if run.provider.launcher:
            launchers.preload(run.provider.launcher)
    local = [run for run in active if run.is_offline]
    try:
        while active:
            readable = _wait(active)
            for run in active:
                run.advance(readable, environment, budget or node.timeout())
            if after_offline_pass and not any(run.is_offline for run in local):
                after_offline_pass(list(filter(None, map(Run.readable, local))))
                after_offline_pass = None
            active = [run for run in active if not run.has_ended]
    finally:
        for run in active:
            if run.process:
                run.process.stop("the run was interrupted")
    if after_offline_pass:  # No provider was started.
        after_offline_pass([])
    return runs


def _wait(runs: Sequence[Run]) -> set[int]:
    """Sleep until one of the runs may have news, and return the pipes that can be read."""
    poll, now, seconds = select.poll(), time.monotonic(), _TICK
    for run in runs:
        if run.process is None:
            seconds = min(seconds, max(0.0, run.next_start - now))
        elif not run.process.pipes:  # An exit closes the pipes a moment before it can be seen.
            seconds = min(seconds, (now - run.process.last_read) / 2)
        for pipe in run.process.pipes if run.process else ():
            poll.register(pipe, select.POLLIN)
    return {pipe for pipe, _ in poll.poll(seconds * 1000)}


def layers(runs: Sequence[Run]) -> list[Layer]:
    """The layers, only if every provider succeeded."""
    if failed := [f"{run.provider.name}: {run.error}" for run in runs if run.error]:
        raise Failure("\n".join([f"{len(failed)} of {len(runs)} providers failed:", *failed]))
    found = [run.layer for run in runs if run.layer]
    if any(layer.vendor for layer in found):
        from ebc_core.schema import vendor_entries  # Most platforms have no vendor data.

        return vendor_entries.without_conflicts(found)
    return found


def missing_required(settings: Table, answered: Iterable[str]) -> list[str]:
    """Those in `required-providers` that are not among these. A name may leave out its number."""
    names = {each for name in answered for each in (name, name.partition("-")[2])}
    required = (by_name.members(*found) for found in by_name.find(settings, "required-providers"))
    return [name for each in required for name in each if name not in names]
