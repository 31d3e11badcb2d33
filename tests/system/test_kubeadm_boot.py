"""The shipped example in the guest, with a real kubeadm, kubelet and containerd."""

import json

import pytest

from support.cluster import OURS
from system.rig import kubernetes_node
from system.rig.kubernetes_node import MACHINE, changed

pytestmark = pytest.mark.long

FW_CFG = "opt/com.coreos/config"
HOURS = 3600
# kubelet and etcd start, the API server does not, and kubeadm gives up on it.
MISTAKE = {
    "apiServer:\n": "apiServer:\n  extraArgs: [{name: no-such-flag, value: x}]\n",
    "kind: InitConfiguration\n": "kind: InitConfiguration\n"
    "timeouts: {controlPlaneComponentHealthCheck: 30s}\n",
    "[settings.cluster.bootstrap]\n": "[settings.cluster.bootstrap]\nreboot-delay = 1\n",
}
HELPERS = f"""
export KUBECONFIG=/etc/kubernetes/admin.conf HOME=/root
await() {{ for _ in $(seq 300); do if eval "$1"; then return; fi; sleep 2; done; false; }}
explain() {{ tail -n 40 {OURS}/logs/*; journalctl -b -n 60 -u kubelet -u 'ebc-*'; }}
trap '[ $? = 0 ] || explain' EXIT
"""
DURING_THE_FAILED_INIT = """
touch /etc/kubernetes/left-over  # `kubeadm reset` leaves this, so only a wipe removes it.
section ca; cat /etc/kubernetes/pki/ca.crt
section etcd; await 'test -d /var/lib/etcd/member'; echo started
"""
AFTER_THE_WIPE = f"""
test ! -e /etc/kubernetes/left-over
section ca; cat /etc/kubernetes/pki/ca.crt
section init; await '! systemctl is-active --quiet ebc-cluster-bootstrap'; cat {OURS}/logs/init.log
section status; ebc-cluster status --format json
section ready; kubectl wait node --all --for=condition=Ready --timeout=300s

section pod
await 'kubectl apply --filename /srv/web.yaml'
kubectl wait pod web --for=condition=Ready --timeout=300s
section pod-address; kubectl get pod web --output='jsonpath={{.status.podIP}}'
section service; await 'timeout 5 /srv/programs/busybox wget -qO- 10.96.0.80/namespace 2>/dev/null'
section mounts; findmnt --list --noheadings --output TARGET --types tmpfs | grep /pods/

section removal
etcdctl() {{
    pki=/etc/kubernetes/pki/etcd
    /srv/programs/etcdctl --cacert=$pki/ca.crt --cert=$pki/peer.crt --key=$pki/peer.key "$@"
}}
etcdctl member add dead --learner --peer-urls=https://192.0.2.11:2380
ebc-cluster remove "$(etcdctl member list | awk -F , '/unstarted/ {{ print $1 }}')"
section members; etcdctl member list

processes() {{ pgrep -f '^(etcd|kube-apiserver|kube-controller-manager|kube-scheduler) '; }}
section before; processes
section restart; ebc-cluster restart; await '[ $(processes | wc -l) = 4 ]'
section after; processes
section other-name
kubectl --server=https://kubernetes.example.test:6443 get pod web --output=name
"""


@pytest.fixture(scope="session")
def node_software():
    return kubernetes_node.cached()


def test_a_failed_init_is_wiped_and_the_next_makes_a_working_cluster(
    node_software, new_guest, private
):
    hosts = "127.0.0.1 localhost\n192.0.2.10 api.example.test kubernetes.example.test\n"
    files = {"/etc/hosts": hosts, "/etc/resolv.conf": "nameserver 127.0.0.1\n"}
    guest = new_guest("qemu", "cluster", files=files)
    kubernetes_node.install(guest, node_software)
    private.add_tap("192.0.2.1/24")
    example = kubernetes_node.example({})

    def boot(script, user_data, **options):
        options |= {"network": private, "qemu_args": MACHINE, "timeout": 2 * HOURS}
        return guest.boot(HELPERS + script, fw_cfg={FW_CFG: user_data}, **options)

    first = boot(DURING_THE_FAILED_INIT, changed(example, MISTAKE), reboots=True)
    assert "init-command exited with 1" in first.console

    second = boot(AFTER_THE_WIPE, example)
    assert "wiped /var/lib/state (wipe 1 of 3)" in second.console
    status = json.loads(second.section("status"))
    assert (status["phase"], len(status["failures"])) == ("finished", 1)
    assert second.section("ca") == first.section("ca")
    assert "Using existing apiserver certificate and key" in second.section("init")
    assert second.section("ready").endswith("condition met")
    assert second.section("pod-address").startswith("10.244.0.")
    assert second.section("service") == "default"
    assert all(line.startswith("/var/lib/kubelet/") for line in second.section("mounts").split())
    assert len(second.section("members").splitlines()) == 1
    before, after = (set(second.section(name).split()) for name in ("before", "after"))
    assert len(before) == 4 and not before & after
    assert second.section("other-name") == "pod/web"
    assert first.section("etcd") == "started"
