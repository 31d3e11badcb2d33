"""The gather as a whole: run the providers, merge, validate, deliver, and mark that as done."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from ebc_core import state
from ebc_core.runtime import files, log, node, systemd
from ebc_core.runtime.errors import Failure
from ebc_core.schema.passed_on import near_misses
from ebc_core.schema.validation import validated
from ebc_core.settings import network_layers, platform
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import consumers, host_key_owner, in_force, instance, phases
from ebc_core.state.instance import Instance
from ebc_orchestrator import access, gather, instances, no_source
from ebc_orchestrator.discover import Choice, discover

if TYPE_CHECKING:
    from ebc_core.state.delivered import Delivery
    from ebc_orchestrator.partner import Channel

_API_SOCKET = "/run/api.sock"
_DISCS_UNIT = "early-boot-config-media.service"


def gather_and_deliver(
    choice: Choice,
    socket_path: str | None = None,
    partner: "Channel | None" = None,
    start: Table | None = None,
    is_in_unit: bool = False,
) -> None:
    """Gather. `start` is the first message of a partner, which then has the turn for us."""
    log.level()
    node.timeout()
    is_boot = bool(start and start["offline"])
    with ExitStack() as stack:
        if not start:
            stack.enter_context(state.turn())
        stack.callback(state.drop_copies_from_access)
        with state.recording(state.REPORTS["gather"], providers=[]) as details:
            if state.exists(state.APPLIED) or state.exists(state.OLD_SETTINGS):
                host_key_owner.claim()  # The marker is about to go, and the keys are in service.
            log.keep(start["warnings"] if start else ())
            problem = start["error"] if start else _have_discs_mounted(choice) if is_in_unit else ""
            providers = [each for each in discover(choice) if each.role or not problem]
            tell = partial(_send_network, partner) if partner and is_boot else None
            runs = gather.run_all(providers, after_offline_pass=tell)
            if partner and is_boot and (state.exists(state.GIVEN) or instance.known()):
                partner.receive()  # Until then it may write to the records that we change next.
            found = instances.look_at(runs)
            if not found.is_new:
                access.refuse_silence(runs)
            details["providers"] = list(map(_row, runs))
            if access.keeps_host_keys(runs):
                details["keeps_host_keys"] = True
            no_source.end_if_found(runs)
            access.save(runs)
            read = partial(_merged, runs, problem)
            if found.is_taking_over:
                from ebc_orchestrator import take_over  # One boot of a machine needs it.

                layers, settings = take_over.begin(runs, read, is_boot)
            else:
                layers, settings = read()
                no_source.note(runs, settings)
            if not (is_boot and _is_nothing_new(settings)):
                deliver(layers, settings, socket_path, found.successor)
        if not state.exists(state.NO_SOURCE):
            state.mark(state.GATHERED)


def _merged(runs: Sequence[gather.Run], problem: str | None) -> tuple[list[Layer], Table]:
    if problem:  # A disc that cannot be mounted must not pass for no disc.
        raise Failure(problem)
    settings = validated(layers := gather.layers(runs))
    if node.takes_only_signed():
        from ebc_orchestrator import signed_only  # Most images have no allowed signers.

        signed_only.check(settings)
    for warning in near_misses(settings):
        log.warn(warning)
    return layers, settings


def _is_nothing_new(settings: Table) -> bool:
    """Tell whether a boot has asked again in vain. It must then be like any other reboot."""
    is_waiting = state.exists(state.NO_SOURCE) and state.exists(state.APPLIED)
    return is_waiting and settings == state.read_settings()


def _have_discs_mounted(choice: Choice) -> str:
    """Have a unit mount the discs, which our sandbox forbids. Return its error, if any."""
    from ebc_orchestrator import discs  # Only a gather without a partner needs it.

    try:
        if systemd.is_running() and discs.labels_wanted(choice):
            systemd.run("start", _DISCS_UNIT)
    except Failure:
        return f"the discs cannot be mounted; see `journalctl -u {_DISCS_UNIT}`"
    return ""


def _send_network(partner: "Channel", layers: list[Layer]) -> None:
    tables, names = [], []
    for layer in layers:
        if network := lookup(layer.settings, "provision", "network"):
            sign: Table = (
                {"platform": {}} if network_layers.is_the_platforms(layer.settings) else {}
            )
            tables.append({"provision": {"network": network}} | sign)
            names.append(layer.name)
    if names:
        log.info(f"the first network is from {', '.join(names)}")
    partner.send(tables)


def deliver(
    layers: Sequence[Layer], settings: Table, socket_path: str | None, successor: Instance | None
) -> None:
    silent = gather.missing_required(settings, (layer.name for layer in layers))
    if silent and not state.exists(state.TAKE_OVER_DUE):
        raise Failure(
            f"{', '.join(silent)} gave no data, but is in provision.required-providers; "
            "give this machine its user data, or see `early-boot-config providers`"
        )
    if socket_path is None and os.path.exists(node.path(_API_SOCKET)):
        socket_path = node.path(_API_SOCKET)
    if socket_path is not None:
        from ebc_orchestrator import api  # The HTTP client is slow to load.

        api.send(socket_path, layers, settings)
    sent_to_api = socket_path is not None
    _store(layers, settings, sent_to_api, successor)
    sources = ", ".join(layer.name for layer in layers) or "no provider had data"
    log.info(f"wrote {node.path(state.SETTINGS)} ({sources})")
    for key, marker in (("safe-mode", state.ACCESS), ("follow-instance", state.FOLLOWING)):
        if lookup(settings, "provision", key) not in (None, state.exists(marker)):
            log.warn(
                f"settings.provision.{key} has no effect in user data; "
                "set it in the image, in a file under /etc/early-boot-config/user-data.d"
            )
    for warning in consumers.missing(settings, sent_to_api):
        log.warn(warning, is_kept=False)  # `status` looks for itself.
    if not sent_to_api and (hint := platform.unused_keys_hint(settings)):
        log.advise(hint)


def _store(
    layers: Sequence[Layer], settings: Table, sent_to_api: bool, successor: Instance | None
) -> None:
    if state.exists(state.SETTINGS):
        from ebc_core.state import given  # A first gather has no settings to replace.

        given.before_settings_go()
    in_force.keep()
    phases.start_over(settings)
    if successor:
        if (known := instance.known()) and known.by_cloud_init:
            in_force.keep_the_instance()
        successor.save()
    if (facts := platform.read(settings.get("platform"))).values:
        path = node.path(state.PLATFORM_ENV, follow=False)
        files.write(path, platform.environment_file(facts).encode())
    else:
        state.remove(state.PLATFORM_ENV)
    files.write(node.path(state.SUMMARY_DUE, follow=False), b"")
    _write(layers, settings, sent_to_api)


def redeliver(delivery: "Delivery") -> None:
    """Store the delivered layers again after a change to them, and make no phase due."""
    layers = [Layer(each.name, each.desc, each.settings, each.parts) for each in delivery.layers]
    _write(layers, validated(layers), delivery.sent_to_api)


def _write(layers: Sequence[Layer], settings: Table, sent_to_api: bool) -> None:
    stored = [layer._asdict() for layer in layers]
    for each in stored:
        del each["is_repeated"]
    metadata = [each.pop("for_cloud_init") for each in stored]
    if lookup(settings, "provision", "cloud-init-interface") or state.exists(state.INSTANCE_DATA):
        from ebc_core.state import cloud_init_view  # Only an image with -cloud pays for it.

        cloud_init_view.keep_facts(settings, metadata)
    record = {"machine": instance.machine(), "layers": stored, "sent_to_api": sent_to_api}
    state.write_delivery(record, settings)
    state.write_json(state.SETTINGS, settings)


def _row(run: gather.Run) -> dict[str, object]:
    return {
        "name": run.provider.name,
        "outcome": "failed" if run.error else "data" if run.layer else "no data",
        "seconds": round(run.seconds, 3),
        "desc": run.layer.desc if run.layer else None,
        "error": run.error,
        "skipped": run.skipped,
    }
