"""Saving the way in for safe mode: accounts and network, from the image and the platform alone."""

import os
import posixpath
from collections.abc import Sequence

from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import merge
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup
from ebc_orchestrator import delivery, gather
from ebc_orchestrator.discover import Provider, discover

_IMAGE_LAYERS = ("local-drop-ins", "local-defaults", "local-overrides")
_ACCESS_KEYS = ("safe-mode", "users", "groups", "default-user", "ssh", "network", "fetch")
# An Ignition config has no other way to give sudo or a network than files in these folders.
_ACCESS_FOLDERS = (
    *("/etc/sudoers.d", "/etc/ssh/sshd_config.d"),
    *("/etc/systemd/network", "/etc/NetworkManager/system-connections"),
)


def save(runs: Sequence[gather.Run]) -> None:
    """Called whatever became of the other providers. Without safe mode, nothing is kept."""
    layers = {run.provider.name: _access_in(run) for run in runs}
    runs = [run for run in runs if _is_images(run.provider) or is_facts(run.provider)]
    failed = [run.provider.name for run in runs if run.error]
    if failed:
        layers |= {name: old for name, old in _saved_earlier().items() if name in failed}
    if not _is_on(layers):
        files.remove(node.path(state.ACCESS, follow=False))
        return
    record = {
        "machine": delivery.machine(),
        "layers": {name: layer for name, layer in layers.items() if layer},
        "missing": [name for name in failed if not layers[name]],
    }
    state.write_record(state.ACCESS, record)


def gather_alone(variant: str | None, folder: str | None) -> None:
    """For a boot in which the gather never started, was killed, or could not reach the platform."""
    providers = discover(variant, folder)
    with files.lock(node.path(state.DIRECTORY)):
        runs = gather.run_all(list(filter(_is_images, providers)))
        save(runs)
        if state.exists(state.ACCESS):
            runs += gather.run_all(list(filter(is_facts, providers)))
            save(sorted(runs, key=lambda run: providers.index(run.provider)))


def _is_images(provider: Provider) -> bool:
    program = os.path.basename(provider.target).removesuffix("-user-data-provider")
    return program in _IMAGE_LAYERS or provider.name.partition("-")[2] in _IMAGE_LAYERS


def is_facts(provider: Provider) -> bool:
    return provider.name.endswith("-facts") or provider.target.endswith("-facts-provider")


def _is_on(layers: dict[str, Table]) -> bool:
    return lookup(merge(layers.values()), "provision", "safe-mode") is True


def _access_in(run: gather.Run) -> Table:
    if run.error and "local-drop-ins" in f"{run.provider.name} {run.provider.target}":
        # Slow to load. One broken drop-in must not cost the one that turns safe mode on.
        from ebc_core.userdata.image_drop_ins import readable_drop_ins

        return _access_of_the_image(merge(readable_drop_ins()))
    if run.layer is None:
        return {}
    if _is_images(run.provider):
        return _access_of_the_image(run.layer.settings)
    if not is_facts(run.provider):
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
    """An outage of the platform must not cost the keys that it gave this machine before."""
    from ebc_core.state.safe_mode import SavedAccess

    try:
        saved = state.read_struct(state.ACCESS, SavedAccess)
    except Failure:
        return {}
    return saved.layers if saved and saved.machine == delivery.machine() else {}
