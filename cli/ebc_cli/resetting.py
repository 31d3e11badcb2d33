"""`reset`: forgetting the first boot, so that the next boot is one."""

from contextlib import suppress

from ebc_core import state
from ebc_core.runtime import files, host_key_owner, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import command_records
from ebc_core.state.phases import PHASES
from ebc_orchestrator import earlier

_STORED = (
    state.GATHERED,
    state.APPLIED,
    state.SETTINGS,
    state.DELIVERY,
    state.RUN_REPORT,
    state.DONE_ONCE,
    state.ACCESS,
    state.EARLIER_SETTINGS,
    state.LEFTOVERS,
    state.PLATFORM_ENV,
    state.SUMMARY_DUE,
    *(name for phase in PHASES for name in (phase.report, phase.due_marker)),
)
_CLUSTER_SECRETS = (
    *(state.CLUSTER_DIRECTORY, "/etc/kubernetes/pki", "/var/lib/rancher/k3s/server"),
    *(f"/etc/kubernetes/{name}.conf" for name in ("admin", "super-admin", "kubelet")),
    *(f"/etc/kubernetes/{name}.conf" for name in ("controller-manager", "scheduler")),
    *("/etc/kubernetes/bootstrap-kubelet.conf", "/var/lib/kubelet/pki", "/var/lib/etcd/member"),
    *("/etc/rancher/k3s/k3s.yaml", "/etc/rancher/node/password", "/var/lib/rancher/k3s/agent"),
    "/root/.kube/config",
)
_SECRET_SETTINGS = (("pki-dir",), ("token-file",), ("state", "path"))


def reset() -> list[str]:
    """Returns the files removed."""
    with files.lock(node.path(state.DIRECTORY)):
        secrets = cluster_secrets(readable_settings())
        earlier.keep_platform_keys()
        host_key_owner.forget_unless_identified()
        removed = [name for name in stored_files() if files.remove(node.path(name, follow=False))]
    for name in secrets:
        log.warn(f"{name} is left, and may hold cluster secrets; remove it before cloning")
    return removed


def stored_files() -> list[str]:
    """What a first boot stores. Some may not exist."""
    return [*_STORED, *(name for phase in PHASES for name in command_records.stored(phase))]


def readable_settings() -> Table:
    with suppress(Failure):  # Damaged settings are a good reason to reset.
        return state.read_settings() or {}
    return {}


def cluster_secrets(settings: Table) -> list[str]:
    named = (lookup(settings, "cluster", *key) for key in _SECRET_SETTINGS)
    paths = [name for name in named if isinstance(name, str) and name.startswith("/")]
    return list(filter(state.exists, dict.fromkeys([*_CLUSTER_SECRETS, *paths])))
