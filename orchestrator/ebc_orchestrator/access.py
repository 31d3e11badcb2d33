"""Saving the way in for safe mode: accounts and network, from the image and the platform alone."""

import posixpath
from collections.abc import Sequence

from ebc_core import state
from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import merge
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import delivered
from ebc_orchestrator import gather
from ebc_orchestrator.discover import Choice, discover

_ACCESS_KEYS = ("safe-mode", "users", "groups", "default-user", "ssh", "network", "fetch")
# An Ignition config has no other way to give sudo or a network than files in these folders.
_ACCESS_FOLDERS = (
    *("/etc/sudoers.d", "/etc/ssh/sshd_config.d"),
    *("/etc/systemd/network", "/etc/NetworkManager/system-connections"),
)


def save(runs: Sequence[gather.Run]) -> None:
    """Store the access that these runs give, if safe mode is on. Any of them may have failed."""
    layers = {run.provider.name: _access_in(run) for run in runs}
    runs = [run for run in runs if run.provider.role]
    failed = [run.provider.name for run in runs if run.error]
    if failed:
        layers |= {name: old for name, old in _saved_earlier().items() if name in failed}
    if not _is_on(layers):
        state.remove(state.ACCESS)
        return
    record = {
        "machine": delivered.machine(),
        "layers": {name: layer for name, layer in layers.items() if layer},
        "missing": [name for name in failed if not layers[name]],
    }
    state.write_record(state.ACCESS, record)


def gather_alone(choice: Choice, budget: float | None = None) -> None:
    """Run only the providers that safe mode needs, and save their access.

    This is for a gather that never started, was killed, or could not reach the platform.
    """
    providers = discover(choice)
    with state.turn():
        runs = gather.run_all([each for each in providers if each.role == "image"], budget)
        save(runs)
        if state.exists(state.ACCESS):
            runs += gather.run_all([each for each in providers if each.role == "facts"], budget)
            save(sorted(runs, key=lambda run: providers.index(run.provider)))


def _is_on(layers: dict[str, Table]) -> bool:
    return lookup(merge(layers.values()), "provision", "safe-mode") is True


def _access_in(run: gather.Run) -> Table:
    if run.error and "local-drop-ins" in f"{run.provider.name} {run.provider.target}":
        # Slow to load. One broken drop-in must not cost the one that turns safe mode on.
        from ebc_core.userdata.image_drop_ins import readable_drop_ins

        return _access_of_the_image(merge(readable_drop_ins()))
    if run.layer is None:
        return {}
    if run.provider.role == "image":
        return _access_of_the_image(run.layer.settings)
    if run.provider.role != "facts":
        # Deleted keys cannot be brought back, so user data keeps its say in that.
        wish = lookup(run.layer.settings, "provision", "ssh", "delete-host-keys")
        return {"provision": {"ssh": {"delete-host-keys": wish}}} if type(wish) is bool else {}
    network = lookup(run.layer.settings, "provision", "network")
    facts = {"platform": run.layer.settings.get("platform"), "provision": {"network": network}}
    return merge([facts])


def _access_of_the_image(settings: Table) -> Table:
    kept = {key: value for key, value in entries(settings, "provision") if key in _ACCESS_KEYS}
    for path, file in entries(settings, "provision", "files"):
        folder = posixpath.dirname(path)
        if folder in _ACCESS_FOLDERS or posixpath.basename(folder) == ".ssh":
            kept.setdefault("files", {})[path] = file
    return merge([{"platform": settings.get("platform"), "provision": kept or None}])


def _saved_earlier() -> dict[str, Table]:
    """Return the access saved before on this machine, which stands in during an outage."""
    from ebc_core.state.safe_mode import SavedAccess

    try:
        saved = state.read_struct(state.ACCESS, SavedAccess)
    except Failure:
        return {}
    return saved.layers if saved and saved.machine == delivered.machine() else {}
