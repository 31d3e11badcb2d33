"""The boot run: gather, merge, deliver, mark done."""

import os
from collections.abc import Sequence

from ebc_core import state
from ebc_core.runtime import files, host_key_owner, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.schema.validation import validated
from ebc_core.settings import platform
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import consumers
from ebc_orchestrator import delivery, gather
from ebc_orchestrator.discover import discover

_API_SOCKET = "/run/api.sock"


def boot(
    variant: str | None = None, folder: str | None = None, socket_path: str | None = None
) -> None:
    log.level()
    node.timeout()
    if node.is_offline():
        from ebc_orchestrator.offline import gather_network

        gather_network(variant, folder)
        return
    with files.lock(node.path(state.DIRECTORY)):
        with state.recording(state.RUN_REPORT, providers=[]) as details:
            if state.exists(state.APPLIED) or state.exists(state.EARLIER_SETTINGS):
                host_key_owner.claim()  # The marker is about to go, and the keys are in service.
            runs = gather.run_all(discover(variant, folder))
            details["providers"] = list(map(_row, runs))
            _save_access(runs)
            layers = gather.layers(runs)
            if state.exists(state.APPLIED):
                from ebc_orchestrator import earlier  # A first boot has nothing to compare with.

                earlier.check_platform_is_still_there(runs)
            _deliver(layers, socket_path)
        state.mark(state.GATHERED)
        if state.exists(state.GATHERING):
            state.mark(f"{state.GATHERING}/done")


def _save_access(runs: Sequence[gather.Run]) -> None:
    asks = (lookup(run.layer.settings, "provision", "safe-mode") for run in runs if run.layer)
    if any(asks) or any(run.error for run in runs) or state.exists(state.ACCESS):
        from ebc_orchestrator import access  # A boot without safe mode does not pay for it.

        access.save(runs)


def _deliver(layers: Sequence[Layer], socket_path: str | None) -> None:
    settings = validated(layers)
    _check_required_providers(settings, layers)
    if socket_path is None and os.path.exists(node.path(_API_SOCKET)):
        socket_path = node.path(_API_SOCKET)
    if socket_path is not None:
        from ebc_orchestrator import api

        api.send(socket_path, layers, settings)
    sent_to_api = socket_path is not None
    if state.exists(state.SETTINGS):
        from ebc_orchestrator import earlier  # A first gather has none to replace.

        earlier.keep_platform_keys()
        earlier.keep_settings(settings)
    delivery.store(layers, settings, sent_to_api)
    sources = ", ".join(layer.name for layer in layers) or "no provider had data"
    log.info(f"wrote {node.path(state.SETTINGS)} ({sources})")
    if lookup(settings, "provision", "safe-mode") not in (None, state.exists(state.ACCESS)):
        log.warn(
            "settings.provision.safe-mode has no effect in user data; "
            "set it in the image, in a file under /etc/early-boot-config/user-data.d"
        )
    for warning in consumers.missing(settings, sent_to_api):
        log.warn(warning)
    if not sent_to_api and (hint := platform.unused_keys_hint(settings)):
        log.warn(hint)


def _check_required_providers(settings: Table, layers: Sequence[Layer]) -> None:
    if silent := gather.missing_required(settings, (layer.name for layer in layers)):
        raise Failure(
            f"{', '.join(silent)} gave no data, but is in provision.required-providers; "
            "give this machine its user data, or see `early-boot-config providers`"
        )


def _row(run: gather.Run) -> dict[str, object]:
    return {
        "name": run.provider.name,
        "outcome": "failed" if run.error else "data" if run.layer else "no data",
        "seconds": round(run.seconds, 3),
        "desc": run.layer.desc if run.layer else None,
        "error": run.error,
        "skipped": run.skipped,
    }
