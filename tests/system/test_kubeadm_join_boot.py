"""A whole `kubeadm join` between two guests with the shipped example. It needs an idle machine."""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from support.cluster import OURS
from system.rig import kubernetes_node
from system.rig.guest import PATIENT

pytestmark = pytest.mark.long

LIMIT = 25 * 60
HUB, DATASTORE = "192.0.2.1", "http://192.0.2.1:2379"
SLOW_ETCD = (
    'extraArgs: [{name: heartbeat-interval, value: "1000"}, '
    '{name: election-timeout, value: "10000"}]'
)
# The guests' clocks run at different speeds, so each must be patient with the other.
CHANGES = {
    kubernetes_node.DATASTORE: DATASTORE,
    "etcd: {local: {": f"etcd: {{local: {{{SLOW_ETCD}, ",
    "kind: JoinConfiguration\n": "kind: JoinConfiguration\ntimeouts: {etcdAPICall: 8m}\n",
    "[settings.cluster.bootstrap]\n": '[settings.cluster.bootstrap]\non-failure = "stay"\n'
    "claim-timeout = 600\n",
}
# The logs go to the console, which stays open after the script has ended.
BOOTSTRAP = f"""
export KUBECONFIG=/etc/kubernetes/admin.conf HOME=/root
tail -qF -n +1 {OURS}/logs/init.log {OURS}/logs/join.log >/dev/console 2>/dev/null &
while sleep 30; do
    set +e
    echo "$(date +%T), load $(cat /proc/loadavg), running:" $(pgrep -l '^(etcd|kube)')
    {{ journalctl -o cat -n 2 -u kubelet; tail -qn 1 /var/log/pods/*/etcd/*; }} 2>&1 | cut -c -300
done >/dev/console 2>&1 &
explain() {{ tail -n 25 /var/log/pods/*/*/*.log | cut -c -300; journalctl -b -n 60 -u kubelet; }}
trap '[ $? = 0 ] || explain' EXIT
while systemctl is-active --quiet ebc-cluster-bootstrap; do sleep 3; done
grep -q finished {OURS}/bootstrap/mark.json
"""
FIRST = """
kubectl create configmap from-the-first
section clock; date -u +%FT%T
"""
SECOND = """
section object; kubectl --server=https://192.0.2.11:6443 get configmap from-the-first --output=name
section nodes; kubectl wait node --all --for=condition=Ready --timeout=300s
for _ in $(seq 30); do
    ebc-cluster servers --format json >/run/servers
    grep -qE 'down|no quorum|false' /run/servers || break
    sleep 5
done
section servers; cat /run/servers
"""


class Joined(Exception):
    """Ends the first guest at once, since its shutdown would show nothing."""


@pytest.fixture(scope="session")
def node_software():
    return kubernetes_node.cached()


@contextmanager
def showing(guests, began):
    """Print each new line of the guests' consoles and scripts."""
    has_ended, shown = threading.Event(), {}

    def show():
        for name, guest in guests.items():
            for path in sorted(guest.folder.glob("boot-*/[co]*")):
                *lines, _ = path.read_text(errors="replace").split("\n")
                for line in lines[shown.get(path, 0) :]:
                    if line := re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", line).strip():
                        print(f"{time.monotonic() - began:4.0f} s {name}: {line}", flush=True)
                shown[path] = len(lines)

    def keep_showing():
        while not has_ended.wait(2):
            show()

    (thread := threading.Thread(target=keep_showing)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
        show()


def test_a_second_server_joins(node_software, new_guest, private, tmp_path, capsys):
    began, guests, links = time.monotonic(), {}, {}
    private.ip("link add bridge0 type bridge", f"addr add {HUB}/24 dev bridge0")
    private.ip("link set bridge0 up")
    urls = (f"--{kind}-client-urls={DATASTORE}" for kind in ("listen", "advertise"))
    private.start(tmp_path, "etcd", *urls)
    hosts = "127.0.0.1 localhost\n192.0.2.10 api.example.test cp-0\n192.0.2.11 cp-1\n"
    for number, name in enumerate(("cp-0", "cp-1")):
        files = {"/etc/hosts": hosts, "/etc/resolv.conf": "nameserver 127.0.0.1\n"}
        guest = guests[name] = new_guest("qemu", "cluster", files=files | PATIENT)
        kubernetes_node.install(guest, node_software)
        private.ip(f"link set {(tap := private.add_tap())} master bridge0")
        links[name] = SimpleNamespace(prefix=private.prefix, taps={tap: private.taps[tap]})
        address = f"[Network]\nAddress=192.0.2.{10 + number}/24\nGateway={HUB}\n"
        match = f"[Match]\nMACAddress={private.taps[tap]}\n"
        guest.write("/etc/systemd/network/10-node.network", match + address)
        guest.write("/etc/hostname", f"{name}\n")

    def boot(name, script, *qemu_args, **options):
        return guests[name].boot(
            BOOTSTRAP + script,
            fw_cfg={"opt/com.coreos/config": kubernetes_node.example(CHANGES)},
            network=links[name],
            qemu_args=(*kubernetes_node.MACHINE, *qemu_args),
            timeout=began + LIMIT - time.monotonic(),
            **options,
        )

    def join():
        """The first guest's clock has fallen behind, so the second starts at that time."""
        clock = re.search(
            r"section clock\s+(\S+)", (guests["cp-0"].folder / "boot-1/output").read_text()
        )
        boots.append(boot("cp-1", SECOND, "-rtc", f"base={clock[1]},clock=vm", machine=2))
        raise Joined

    boots = []
    with capsys.disabled(), showing(guests, began), suppress(Joined):
        boot("cp-0", FIRST, while_up=join)
    (second,) = boots
    assert "this node has joined the cluster" in second.console
    assert second.section("object") == "configmap/from-the-first"
    assert second.section("nodes").count("condition met") == 2
    rows = json.loads(second.section("servers"))
    assert [(row["name"], row["etcd"]) for row in rows] == [(name, "in quorum") for name in guests]
