"""Stopping and restarting kubeadm's static pods, through their manifests, with any runtime."""

import fcntl
import glob
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

from ebc_cluster.host import kubeadm
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import kubelet
from ebc_cluster.pki import disk
from ebc_core import state
from ebc_core.runtime import files, log, node, systemd
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure

_KUBELET_FLAGS = "/var/lib/kubelet/kubeadm-flags.env"
_TRIED = "/etc/kubernetes/.tried-addresses"
_LABEL = b"early-boot-config/restarted"
_TIER = re.compile(rb"(?m)^( +)tier: control-plane[ \t]*(\r?)$")


def manifests() -> dict[str, bytes]:
    """Return the control plane's manifests by the name of the pod."""
    found = {pod: disk.content(kubeadm.manifest_path(pod)) for pod in kubeadm.PODS}
    return {pod: text for pod, text in found.items() if text is not None}


def restart(member: Member, old_address: str, new_address: str) -> None:
    """Restart the control plane's pods and kubelet, at the new address if there is one.

    A restart of kubelet leaves its pods running, but it replaces one whose label has changed.
    """
    old_pods = _pod_ids()
    former = _former_addresses(old_address, new_address)
    folder = node.path(kubeadm.MANIFESTS)
    paths = [f"{kubeadm.MANIFESTS}/{name}" for name in sorted(glob.glob("*.yaml", root_dir=folder))]
    found = {path: disk.content(path) for path in (*paths, kubelet.KUBECONFIG, _KUBELET_FLAGS)}
    if old_pods and paths and not any(_TIER.search(found[path] or b"") for path in paths):
        raise Failure('no manifest has the line "tier: control-plane", so no pod was restarted')
    for path, old in found.items():
        new = _readdressed(old or b"", former, new_address)
        if old and (new := _relabelled(new) if path in paths else new) != old:
            place = os.path.realpath(node.path(path))
            files.write(place, new, os.stat(place).st_mode & 0o777)
    _wait(member, lambda: _is_any_running(old_pods))  # They would pass the check of readiness.
    if systemd.is_running():
        systemd.run_if_installed("try-restart", "kubelet.service")
    state.remove(_TRIED)


def stop(member: Member, etcd_folder: str) -> None:
    """Remove the control plane's manifests, and wait until its pods have let go of etcd's data."""
    old_pods = _pod_ids()
    for pod in reversed(kubeadm.PODS):
        state.remove(kubeadm.manifest_path(pod))
    _wait(member, lambda: _is_any_running(old_pods) or _is_in_use(etcd_folder))


def restart_kubelet() -> None:
    """Have kubelet drop what it has cached. This does not wait, as kubelet may wait for us."""
    systemd.queue_if_up("restart", "kubelet.service")


def _former_addresses(old: str, new: str) -> set[str]:
    """Return the addresses to replace. A restart that failed may have written one of its own."""
    tried = set((disk.content(_TRIED) or b"").decode(errors="replace").split())
    if not new or not (former := {old, *tried} - {"", new}):
        return set()
    files.write(node.path(_TRIED), "\n".join(sorted({new, *tried})).encode())
    return former


def _readdressed(text: bytes, former: set[str], new: str) -> bytes:
    """Replace whole addresses only: 10.0.0.1 is no part of 10.0.0.12."""
    for address in former:
        inner = "[0-9a-f:]" if ":" in address else "[0-9.]"
        text = re.sub(f"(?<!{inner}){re.escape(address)}(?!{inner})".encode(), new.encode(), text)
    return text


def _relabelled(manifest: bytes) -> bytes:
    unlabelled = re.sub(rb"(?m)^ +%s:.*\n" % _LABEL, b"", manifest)
    return _TIER.sub(rb'\g<0>\n\1%s: "%d"\2' % (_LABEL, time.time_ns()), unlabelled)


def _pod_ids() -> list[bytes]:
    """Return the ids of the control plane's pods. Only a static pod's id has no dash."""
    folder = node.path("/var/lib/kubelet/pods")
    found = (
        each for pod in kubeadm.PODS for each in glob.glob(f"*/containers/{pod}", root_dir=folder)
    )
    return [each.partition("/")[0].encode() for each in found if re.match(r"[0-9a-f]+/", each)]


def _is_any_running(pod_ids: list[bytes]) -> bool:
    processes = node.path("/proc")
    for name in glob.glob("[0-9]*/cgroup", root_dir=processes) if pod_ids else ():
        with suppress(OSError), open(f"{processes}/{name}", "rb") as file:
            groups = file.read()
            if any(b"pod" + each in groups for each in pod_ids):
                return True
    return False


def _is_in_use(etcd_folder: str) -> bool:
    """Tell whether an etcd has this data open, by the lock that it holds on its database."""
    try:
        with open(node.path(f"{etcd_folder}/member/snap/db"), "rb") as database:
            fcntl.flock(database, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, FileNotFoundError) as error:
        return isinstance(error, BlockingIOError)
    return False


def _wait(member: Member, are_running: Callable[[], bool]) -> None:
    deadline = Deadline(member.settings.command_timeout)
    if are_running():
        log.info("waiting for kubelet to stop the old pods")
    while are_running():
        if not deadline.remaining():
            raise Failure(
                f"the control plane's pods still run after {deadline.seconds:g} s; does kubelet?"
            )
        time.sleep(deadline.cap(0.5))
