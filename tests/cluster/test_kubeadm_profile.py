"""The restart and the cleanup that the `kubeadm` profile has where no command is set."""

import pytest
import yaml

from support.cluster import OURS

pytestmark = pytest.mark.in_process

ETCD = "/etc/kubernetes/manifests/etcd.yaml"
MANIFEST = "metadata:\n  labels:\n    tier: control-plane\n  name: etcd\n"
POD = "0123456789abcdef0123456789abcdef"


@pytest.fixture
def worker(new_server):
    """A worker restarts its static pods as a server does, and needs no keys."""
    settings = {"role": "worker", "token": None, "datastore": None, "command_timeout": 0.05}
    made = new_server(profile="kubeadm", **settings)
    made.write(ETCD, MANIFEST, 0o640)
    return made


def run_pod(node, number, pod):
    node.write(f"/var/lib/kubelet/pods/{pod}/containers/etcd/log", "")
    return node.write(f"/proc/{number}/cgroup", f"0::/kubepods/burstable/pod{pod}/a\n")


@pytest.mark.parametrize(
    "command", [None, ["/usr/libexec/early-boot-config/restart-control-plane"]]
)
def test_a_restart_relabels_the_pods_and_waits_until_the_old_ones_are_gone(worker, command):
    worker.configure(restart_command=command)
    other = worker.write("/etc/kubernetes/manifests/balancer.yaml", "tier: other\n")
    process, _ = run_pod(worker, 1, POD), run_pod(worker, 2, "a-users-own-etcd")
    assert "pods still run after" in worker.do("restart", code=1).stderr
    first = (worker / ETCD).read_text()
    process.unlink()
    worker.do("restart")
    second = (worker / ETCD).read_text()
    assert yaml.safe_load(second)["metadata"]["labels"]["early-boot-config/restarted"] not in first
    assert second.count("restarted") == 1 and other.read_text() == "tier: other\n"


def test_pods_that_cannot_be_relabelled_fail_the_restart(worker):
    worker.write(ETCD, "metadata: {labels: {tier: control-plane}}\n")
    run_pod(worker, 1, POD)
    assert "no pod was restarted" in worker.do("restart", code=1).stderr


@pytest.mark.parametrize(
    "old, new, before, after",
    [
        (
            "10.0.0.1",
            "10.0.0.7",
            "10.0.0.1,10.0.0.1 https://10.0.0.1:2 10.0.0.12 110.0.0.1 10x0.0.1",
            "10.0.0.7,10.0.0.7 https://10.0.0.7:2 10.0.0.12 110.0.0.1 10x0.0.1",
        ),
        ("fd::1", "fd::7", "[fd::1]:2 fd::1a fd::1:2 fd::1", "[fd::7]:2 fd::1a fd::1:2 fd::7"),
    ],
)
def test_a_restart_replaces_the_address(worker, old, new, before, after):
    flags = worker.write("/var/lib/kubelet/kubeadm-flags.env", before, 0o640)
    process = run_pod(worker, 1, POD)  # A first run fails, at an address that does not last.
    worker.do("restart", env={"EBC_OLD_ADDRESS": old, "EBC_NEW_ADDRESS": f"{new}7"}, code=1)
    process.unlink()
    worker.do("restart", env={"EBC_OLD_ADDRESS": old, "EBC_NEW_ADDRESS": new})
    assert (flags.read_text(), flags.stat().st_mode & 0o777) == (after, 0o640)


@pytest.mark.slow
def test_a_command_runs_under_the_lock_and_its_failure_stops_the_roll(new_server):
    a, b = (new_server(node_name=name, restart_command=["true"]) for name in "ab")
    for server in (a, b):
        server.reconcile()
    a.do("restart", "--", "sh", "-c", "echo upgrading {node-name}; exit 3", code=1)
    assert "upgrading a" in (a / f"{OURS}/logs/restart.log").read_text()
    assert "a did not come back" in b.do("restart", "--", "true", code=1).stderr
    a.do("restart", "--", "true")
    b.do("restart")


def test_a_mistyped_command_is_not_run_and_does_not_stop_the_roll(new_server, tmp_path):
    a, b = (new_server(node_name=name, restart_command=["true"]) for name in "ab")
    for server in (a, b):
        server.reconcile()
    for words in (("touch", tmp_path / "ran"), ("touch", "--", tmp_path / "ran")):
        assert "goes after --" in a.do("restart", *words, code=2).stderr
    assert "is not installed" in a.do("restart", "--", "no-such-program", code=1).stderr
    assert not (tmp_path / "ran").exists()
    b.do("health")


def test_a_failed_join_is_cleaned_up_with_kubeadm_reset(worker):
    (worker / ETCD).unlink()
    left = worker / "/etc/kubernetes/kubelet.conf"
    worker.tool("kubeadm", f'echo "$@" >>{worker.root}/calls; rm {left}')
    steps = {"init": "never", "join-command": ["sh", "-c", f"touch {left}; false"]}
    worker.configure(bootstrap=steps | {"claim-timeout": 0.1}, endpoint="a", command_timeout=9)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ebc_cluster.host.endpoint.answers", lambda *_: True)
        worker.do("bootstrap", code=1)
    reset = f"reset --force --cert-dir=/etc/kubernetes/pki --rootfs={worker.root}"
    assert (worker / "/calls").read_text().splitlines() == [reset] * 2
