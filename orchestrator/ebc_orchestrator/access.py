"""Saving the way in for safe mode: the accounts and the network, from all that can be read."""

import posixpath
from collections.abc import Sequence

from ebc_core import state
from ebc_core.settings import way_in
from ebc_core.settings.merge import merge
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import in_force, instance
from ebc_orchestrator import gather
from ebc_orchestrator.discover import Choice, discover

_ACCESS_KEYS = (
    *("safe-mode", "users", "groups", "default-user", "ssh", "network"),
    *("fetch", "report"),
)


def save(runs: Sequence[gather.Run], is_whole: bool = True) -> None:
    """Store the access that these runs give, if safe mode is on, and who gets the report.

    Any of them may have failed. Unless they are a whole gather, an earlier recipient stays.
    """
    layers = {run.provider.name: _access_in(run) for run in runs}
    has_url = any(lookup(layer, "provision", "report") for layer in layers.values())
    if is_whole if state.exists(state.REPORT_TO) else has_url:
        from ebc_orchestrator import recipient  # Most machines send no report.

        recipient.save(runs, layers)
    if has_url:
        layers = {name: _without_report(layer) for name, layer in layers.items()}
    failed = [run.provider.name for run in runs if run.error and run.provider.role]
    # User data that could not be fetched has not given up its keys either.
    silent = [run.provider.name for run in runs if run.error and not layers[run.provider.name]]
    if failed or silent:
        from ebc_core.state.safe_mode import saved_on_this_machine  # Only a failure needs it.

        earlier = saved_on_this_machine().layers  # It stands in during an outage.
        layers |= {name: old for name, old in earlier.items() if name in failed + silent}
    if not is_on(layers):
        state.remove(state.ACCESS)
        return
    record = {
        "machine": instance.machine(),
        "layers": {name: layer for name, layer in layers.items() if layer},
        "missing": [name for name in failed if not layers[name]],
        "user_data": [run.provider.name for run in runs if not run.provider.role],
    }
    state.write_record(state.ACCESS, record)


def refuse_silence(runs: Sequence[gather.Run]) -> None:
    if in_force.has_settings() or state.exists(state.ACCESS):
        from ebc_orchestrator import silence  # A first boot has nothing to lose.

        silence.refuse(runs)


def keeps_host_keys(runs: Sequence[gather.Run]) -> bool:
    """Tell whether what could be read asks to keep the image's host keys."""
    return lookup(merge(map(_access_in, runs)), "provision", "ssh", "delete-host-keys") is False


def gather_alone(choice: Choice, budget: float | None = None) -> None:
    """Run the providers only to save their access. Unless safe mode is on, only the image's run.

    This is for a gather that never started, was killed, or could not reach the platform.
    """
    providers = discover(choice)
    with state.turn():
        runs = gather.run_all([each for each in providers if each.role == "image"], budget)
        if is_on({run.provider.name: _access_in(run) for run in runs}) or state.exists(
            state.ACCESS
        ):
            runs += gather.run_all([each for each in providers if each.role != "image"], budget)
        refuse_silence(runs)
        save(sorted(runs, key=lambda run: providers.index(run.provider)), is_whole=False)
        state.drop_copies_from_access()


def is_on(layers: dict[str, Table]) -> bool:
    return lookup(merge(layers.values()), "provision", "safe-mode") is True


def _without_report(layer: Table) -> Table:
    rest = {key: value for key, value in entries(layer, "provision") if key != "report"}
    return {key: value for key, value in (layer | {"provision": rest}).items() if value}


def _access_in(run: gather.Run) -> Table:
    if run.error and "local-drop-ins" in f"{run.provider.name} {run.provider.target}":
        # Slow to load. One broken drop-in must not cost the one that turns safe mode on.
        from ebc_core.userdata.image_drop_ins import readable_drop_ins

        whole = access_in(merge(readable_drop_ins()), "image")
        return merge([way_in.of_user_data(run.salvaged), whole])
    if run.layer is None:
        return way_in.of_user_data(run.salvaged)
    given = access_in(run.layer.settings, run.provider.role)
    return merge([given, way_in.of_user_data(dict(run.layer.salvaged))])


def access_in(settings: Table, role: str | None) -> Table:
    """Return what safe mode takes from the settings of a provider with this role."""
    if role == "image":
        return _access_of_the_image(settings)
    if role != "facts":
        return way_in.of_user_data(settings)
    network = lookup(settings, "provision", "network")
    return merge([{"platform": settings.get("platform"), "provision": {"network": network}}])


def _access_of_the_image(settings: Table) -> Table:
    kept = {key: value for key, value in entries(settings, "provision") if key in _ACCESS_KEYS}
    for path, file in entries(settings, "provision", "files"):
        folder = posixpath.dirname(path)
        if way_in.is_needed(path) or folder.endswith(("/.ssh", "/etc/ssh/sshd_config.d")):
            kept.setdefault("files", {})[path] = file
    return merge([{"platform": settings.get("platform"), "provision": kept or None}])
