"""`reset`: forgetting the first boot, so that the next boot is one."""

from contextlib import suppress

from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import given, host_key_owner, instance

_CLUSTER_SECRETS = (
    *(state.CLUSTER_DIRECTORY, "/etc/kubernetes/pki", "/var/lib/rancher/k3s/server"),
    *(f"/etc/kubernetes/{name}.conf" for name in ("admin", "super-admin", "kubelet")),
    *(f"/etc/kubernetes/{name}.conf" for name in ("controller-manager", "scheduler")),
    *("/etc/kubernetes/bootstrap-kubelet.conf", "/var/lib/kubelet/pki", "/var/lib/etcd/member"),
    *("/etc/rancher/k3s/k3s.yaml", "/etc/rancher/node/password", "/var/lib/rancher/k3s/agent"),
    *("/root/.kube/config", "/etc/early-boot-config/pki"),
)
_SECRET_SETTINGS = (("pki-dir",), ("token-file",), ("state", "path"))


def reset() -> list[str]:
    """Remove what a first boot stores, and return the files that were there."""
    with state.turn():
        secrets = cluster_secrets(readable_settings())
        given.before_settings_go()
        with given.changing() as record:
            record.keep_only_access()
        host_key_owner.forget_unless_identified()
        instance.stop_taking_over()
        stored = [*state.stored_files(state.RESET), *state.files_in(state.STEPS_OF_THIS_BOOT)]
        removed = list(filter(state.remove, stored))
    for name in secrets:
        log.warn(f"{name} is left, and may hold cluster secrets; remove it before cloning")
    return removed


def readable_settings() -> Table:
    with suppress(Failure):  # Damaged settings are a good reason to reset.
        return state.read_settings() or {}
    return {}


def cluster_secrets(settings: Table) -> list[str]:
    named = (lookup(settings, "cluster", *key) for key in _SECRET_SETTINGS)
    paths = [name for name in named if isinstance(name, str) and name.startswith("/")]
    return list(filter(state.exists, dict.fromkeys([*_CLUSTER_SECRETS, *paths])))
