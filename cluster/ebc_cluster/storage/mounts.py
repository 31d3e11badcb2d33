"""The state's real paths, and the bind mounts from under it."""

import os

from ebc_core import state as state_files
from ebc_core.runtime import erase, files, log, mounts, node, tools
from ebc_core.runtime.errors import Failure
from ebc_core.sections.cluster import State
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import clean_path, lookup


def real(path: str) -> str:
    """Where a path of the state is on this machine. A wipe never goes through a link."""
    place = node.root().rstrip("/") + clean_path(path)  # Unresolved, so that a link shows.
    if os.path.realpath(place) != place:
        raise Failure(f"{path} is a symlink, or leads through one; give cluster.state real paths")
    return place


def require(state: State | None) -> None:
    """Stop a later step from writing to the root disk what belongs on the state."""
    needed = [state.path] * bool(state.device) + state.binds if state else []
    for path in needed:
        if real(path) not in mounts.points():
            raise Failure(f"{path} is not mounted from the state; run `ebc-cluster prepare`")


def require_provisioned(path: str) -> None:
    """Fail if the state belongs on a mount that is missing, since it would then look new."""
    settings = state_files.read_settings() or {}
    points = [point for point, _ in entries(settings, "provision", "mounts")]
    points += [lookup(each, "mount") for _, each in entries(settings, "provision", "filesystems")]
    for point in points if node.is_live() else ():
        is_above = isinstance(point, str) and f"{real(path)}/".startswith(f"{clean_path(point)}/")
        if is_above and clean_path(point) not in mounts.points():
            raise Failure(
                f"the state {path} belongs on the mount {point}, which is not mounted; "
                "run `ebc-apply --phase disks` to mount it, or to see why it is not"
            )


def bind(state: State) -> None:
    for path in state.binds:
        source, target = real(f"{state.path}/{path}"), real(path)
        files.make_directory(target)
        if _is_bound(source, target):
            continue
        if target in mounts.points():
            raise Failure(f"something else is mounted at {path}; remove it from state.binds")
        if not os.path.isdir(source):
            _seed(source, target)
        # Shared, as kubelet needs, but not with the source: each pod's volume would be mounted
        # there too, and kubelet never detaches a volume that is mounted somewhere else.
        tools.run("mount", "--bind", "--make-private", "--make-shared", source, target)
        log.info(f"mounted {path} from the state")


def unbind(state: State) -> None:
    for path in state.binds:
        if _is_bound(real(f"{state.path}/{path}"), target := real(path)):
            tools.run("umount", target)


def _is_bound(source: str, target: str) -> bool:
    return os.path.isdir(source) and os.path.isdir(target) and os.path.samefile(source, target)


def _seed(source: str, target: str) -> None:
    """The mount hides what the image has there, so the state starts with a copy of it."""
    folder, name = os.path.split(source)
    files.make_directory(folder)
    temporary = os.path.join(folder, files.temporary_name(name))
    with files.opened_directory(folder) as parent:
        erase.remove(parent, files.temporary_name(name))
    tools.run("cp", "--archive", "--one-file-system", target, temporary)
    tools.run("sync", "--file-system", temporary)
    os.rename(temporary, source)
    files.sync_directory(folder)
