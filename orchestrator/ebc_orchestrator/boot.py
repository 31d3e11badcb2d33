"""The boot run: gather, merge, deliver, mark done."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from ebc_core.runtime import files, log, node, report, state
from ebc_core.runtime.errors import Failure, sentence
from ebc_core.userdata.check import validated
from ebc_core.userdata.settings_json import Layer
from ebc_orchestrator import delivery, gather
from ebc_orchestrator.discover import discover

_API_SOCKET = "/run/api.sock"


def boot(
    variant: str | None = None, folder: str | None = None, socket_path: str | None = None
) -> None:
    log.level()
    node.timeout()
    with files.lock(node.path(state.DIRECTORY)):
        started, clock = report.timestamp(), time.monotonic()
        runs: list[gather.Run] = []

        def record(outcome: str, error: str | None = None) -> None:
            seconds = round(time.monotonic() - clock, 3)
            summary = {"outcome": outcome, "started": started, "seconds": seconds, "error": error}
            state.write_record(state.RUN_REPORT, summary | {"providers": list(map(_row, runs))})

        record("unfinished")  # What `status` finds after a kill or a power cut.
        try:
            runs = gather.run_all(discover(variant, folder))
            _deliver(gather.layers(runs), socket_path)
            record("ok")
            state.mark(state.GATHERED)
        except (Failure, OSError) as error:
            with suppress(OSError):  # A full disk must not hide the first error.
                record("failed", sentence(error))
            raise


def _deliver(layers: Sequence[Layer], socket_path: str | None) -> None:
    settings = validated(layers)
    if socket_path is None and os.path.exists(node.path(_API_SOCKET)):
        socket_path = node.path(_API_SOCKET)
    if socket_path is not None:
        from ebc_orchestrator import api

        api.send(socket_path, layers)
    delivery.store(layers, settings)
    sources = ", ".join(layer.name for layer in layers) or "no provider had data"
    log.info(f"wrote {node.path(state.SETTINGS)} ({sources})")


def _row(run: gather.Run) -> dict[str, object]:
    return {
        "name": run.provider.name,
        "outcome": "failed" if run.error else "data" if run.layer else "no data",
        "seconds": round(run.seconds, 3),
        "desc": run.layer.desc if run.layer else None,
        "error": run.error,
    }
