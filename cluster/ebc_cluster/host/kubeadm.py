"""Where kubeadm puts its files, and what the `kubeadm` profile does where no command is set."""

from ebc_cluster.host import existing
from ebc_cluster.host.member import Member
from ebc_core.runtime import node, tools

MANIFESTS = "/etc/kubernetes/manifests"
PODS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
# The settings of running machines name these scripts of release 0.2.0, whose work is built in.
_FORMER_SCRIPTS = tuple(
    f"/usr/libexec/early-boot-config/{name}" for name in ("restart-control-plane", "remove-server")
)


def manifest_path(pod: str) -> str:
    return f"{MANIFESTS}/{pod}.yaml"


def own_command(given: list[str] | None) -> list[str] | None:
    """Return a restart-command or a remove-command, unless it stands for the built-in step."""
    return None if given and given[0] in _FORMER_SCRIPTS else given


def is_set_up(member: Member) -> bool:
    """Tell whether this node has the `kubeadm` profile, and a cluster has left files on it."""
    return member.settings.profile == "kubeadm" and bool(existing.signs(member))


def can_restart(member: Member) -> bool:
    return member.settings.restart_command is not None or is_set_up(member)


def cleanup_command(member: Member) -> list[str] | None:
    """Return cleanup-command, or else `kubeadm reset` where that has something to undo."""
    if given := member.settings.bootstrap.cleanup_command:
        return given
    if not (is_set_up(member) and (program := tools.find("kubeadm"))):
        return None
    command = [program, "reset", "--force", f"--cert-dir={member.path('').rstrip('/')}"]
    return command if node.is_live() else [*command, f"--rootfs={node.root()}"]
