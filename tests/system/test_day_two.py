"""Years of a cluster's life, on real etcd and API servers, under a client that keeps writing."""

import re
import time
from contextlib import ExitStack

import pytest

from ebc_cluster.pki import kubeconfig, pem
from support.cluster import PKI
from support.node import wait_for
from system.rig.cache import conda
from system.rig.control_planes import ENDPOINT, HUB, ControlPlane, join_command
from system.rig.traffic import LoadBalancer, Writer

pytestmark = pytest.mark.long

NEW_TOKEN = "CANARY-the-new-token"
EVERY_KEY = ("ca", "front-proxy-ca", "etcd/ca", "sa")
KUBELET_CLIENT = "/var/lib/kubelet/pki/kubelet-client-current.pem"
PATIENCE = 240


class Cluster(ExitStack):
    def __init__(self, new_server, hub, binaries):
        super().__init__()
        self._hub, self._new_server = hub, new_server
        hub.ip("link add bridge0 type bridge", f"addr add {HUB}/24 dev bridge0")
        hub.ip("link set bridge0 up")
        settings = {"profile": "kubeadm", "node_ip": None, "endpoint": ENDPOINT}
        settings |= {"check_interval": 5, "bootstrap": {"join-command": join_command(binaries)}}
        self.planes = [
            ControlPlane(new_server(node_name=f"cp-{n}", **settings), n, hub, binaries)
            for n in range(3)
        ]
        self.first = self.planes[0]
        self.restarts = []  # Who stopped, and whether the cluster took writes meanwhile.

    def start(self):
        for plane in self.planes:
            self.enter_context(plane)
            plane.while_stopped = lambda plane=plane: self._see_writes_go_on(plane)
        self.balancer = self.enter_context(
            LoadBalancer(self._hub, [p.address for p in self.planes])
        )

    def start_watchers_and_writer(self):
        for plane in self.planes:
            with open(plane.server / "/watch.log", "w") as log:
                command = *plane.server.prefix, "ebc-cluster", "watch"
                watcher = self.enter_context(plane.server.start(*command, stderr=log))
            self.callback(watcher.terminate)
        login = self.first.server / "/etc/kubernetes/admin.conf"
        self.writer = self.enter_context(Writer(self._hub, login))

    def _see_writes_go_on(self, plane):
        """Writes that are acknowledged while one member is stopped prove that the others are up."""
        enough, end = len(self.writer.acknowledged) + 3, time.monotonic() + 60
        while len(self.writer.acknowledged) < enough and time.monotonic() < end:
            time.sleep(0.05)
        self.restarts.append((plane.name, len(self.writer.acknowledged) >= enough))

    def wait_for_roll(self, number):
        def has_ended():
            assert all(had_quorum for _, had_quorum in self.restarts), self.restarts
            logs = [(plane.server / "/watch.log").read_text() for plane in self.planes]
            return sum(log.count("info: restarted") for log in logs) >= 3 * number - 1

        wait_for(has_ended, PATIENCE)

    def new_worker(self):
        """The files that `kubeadm join` and kubelet leave on a worker, and its Node."""
        worker = self._new_server(
            role="worker", token=None, datastore=None, restart_command=["true"]
        )
        worker.prefix, server = self._hub.prefix, self.first.server
        text = server.do("kubeconfig", "--user=system:node:worker", "--group=system:nodes").stdout
        login = kubeconfig.load(text.encode(), "system:node:worker")
        worker.write(KUBELET_CLIENT, login.certificate + login.key)
        worker.write(f"{PKI}/ca.crt", login.authority)
        by_path = re.sub(r"(client-\w+)-data: .*", rf"\1: {KUBELET_CLIENT}", text)
        worker.write("/etc/kubernetes/kubelet.conf", by_path)
        node = server.write(
            "/node", '{"apiVersion":"v1","kind":"Node","metadata":{"name":"worker"}}'
        )
        self.first.kubectl("create", "-f", node, "--validate=false", check=True)
        return worker

    def user_of(self, login):
        """Whom each API server takes a kubeconfig for. Only their judgement of it counts."""
        whoami = "auth", "whoami", "-o=jsonpath={.status.userInfo.username}"
        answers = set()
        for plane in self.planes:
            flags = f"--server=https://{plane.address}:6443", "--insecure-skip-tls-verify"
            done = plane.kubectl(*whoami, *flags, login=login)
            assert done.stdout or "Unauthorized" in done.stderr, done.stderr
            answers.add(done.stdout or None)
        (answer,) = answers
        return answer

    def login_with(self, name, token):
        text = f"""
            {{"users": [{{"name": "u", "user": {{"token": "{token.strip()}"}}}}],
            "clusters": [{{"name": "c", "cluster": {{"server": "https://{ENDPOINT}"}}}}],
            "contexts": [{{"name": "x", "context": {{"user": "u", "cluster": "c"}}}}],
            "current-context": "x"}}"""
        return self.first.server.write(name, text.strip())


@pytest.fixture
def cluster(new_server, private):
    with Cluster(
        new_server, private, conda("kubernetes-server=1.34", "kubernetes-client=1.34")
    ) as made:
        made.start()
        yield made


def adopt_and_grow(cluster):
    first, server = cluster.first, cluster.first.server
    first.init_by_hand()
    before = {p: each for p, each in server.everything().items() if "/etc/kubernetes/" in str(p)}
    assert "warn" not in server.do("adopt").stderr
    server.reconcile()
    assert before.items() <= server.everything().items()
    for plane in cluster.planes[1:]:
        plane.server.do("bootstrap")
        assert (plane.server / "/etc/kubernetes/manifests/etcd.yaml").exists()
    wait_for(lambda: all(cluster.balancer.ready.values()), PATIENCE)


def renew(cluster):
    server = cluster.first.server
    server.do("certs", "rotate", "ca", "etcd/ca")
    server.do("restart")  # The others' watchers find the renewed CAs at the same time.
    cluster.wait_for_roll(1)


def rekey(cluster):
    server, worker = cluster.first.server, cluster.new_worker()
    old_admin = server.write("/old.conf", (server / "/etc/kubernetes/admin.conf").read_bytes())
    token = cluster.first.kubectl("create", "token", "default", check=True).stdout
    old_account = cluster.login_with("/account.conf", token)
    for number, stage in enumerate(("trust", "sign", "drop"), 2):
        command = "certs", "rekey", *EVERY_KEY, f"--stage={stage}"
        if stage != "trust":
            assert "has not reached worker (" in server.do(*command, code=1).stderr
            assert "warn" not in worker.reconcile()
            worker.do("restart")
        if stage == "drop":
            assert cluster.user_of(old_admin) == "kubernetes-admin"
            assert cluster.user_of(old_account) == "system:serviceaccount:default:default"
            refusal = server.do(*command, code=1).stderr
            assert "pods may still hold tokens" in refusal and "Also" not in refusal
        server.do(*command, *["--force"] * (stage == "drop"))
        cluster.wait_for_roll(number)
    assert cluster.user_of(old_admin) is cluster.user_of(old_account) is None
    worker.reconcile()
    conf = (worker / "/etc/kubernetes/kubelet.conf").read_text()
    as_kubelet = worker.write("/conf", conf.replace(KUBELET_CLIENT, str(worker / KUBELET_CLIENT)))
    assert cluster.user_of(as_kubelet) == "system:node:worker"
    new_ca = [server.certificate("ca")]
    assert pem.certificates(worker.shared()["ca.crt"]) == new_ca
    assert pem.certificates(kubeconfig.load(conf.encode(), "").authority) == new_ca
    extensions = "-n=kube-system", "configmap", "extension-apiserver-authentication"

    def trusted_by_extensions():
        field = "-o=jsonpath={.data.client-ca-file}"
        bundle = cluster.first.kubectl("get", *extensions, field).stdout
        return bundle and pem.certificates(bundle.encode())

    assert len(trusted_by_extensions()) > 1  # Which is why the manual has this step:
    cluster.first.kubectl("delete", *extensions, check=True)
    assert wait_for(trusted_by_extensions, PATIENCE) == new_ca


def rotate_token(cluster):
    server = cluster.first.server
    old = cluster.login_with("/old-join.conf", server.do("token", "--join").stdout)
    assert cluster.user_of(old).startswith("system:bootstrap:")
    server.do("rotate-token", "--new-token-file=-", stdin=NEW_TOKEN)
    assert "set cluster.token to the new token" in cluster.planes[1].server.reconcile(code=1)
    for plane in cluster.planes:
        plane.server.configure(token=NEW_TOKEN)
        assert plane.server.report("health")["notes"] == []
    assert [(row["etcd"], row["ready"]) for row in server.report("servers")] == [
        ("in quorum", True)
    ] * 3
    new = cluster.login_with("/new-join.conf", server.do("token", "--join").stdout)
    assert cluster.user_of(new).startswith("system:bootstrap:")
    time.sleep(10)  # For so long an API server remembers a token that it has accepted.
    assert cluster.user_of(old) is None


def test_a_renewal_a_rekey_and_a_new_token_lose_no_write_and_never_the_quorum(cluster):
    adopt_and_grow(cluster)
    cluster.start_watchers_and_writer()
    for plane in cluster.planes:
        plane.crashes.clear()  # An etcd that joins may start before the others expect it.
    for change in (renew, rekey, rotate_token):
        change(cluster)
    writer = cluster.writer
    writer.close()
    assert sorted(cluster.restarts) == [(p.name, True) for p in cluster.planes for _ in range(4)]
    assert writer.refused == []
    for plane in cluster.planes:
        own = f"--server=https://{plane.address}:6443"
        listed = plane.kubectl("get", "configmaps", "-o=name", own, check=True).stdout
        assert set(writer.acknowledged) <= set(listed.replace("configmap/", "").split())
        assert plane.crashes == []
    print(f"{len(writer.acknowledged)} writes acknowledged, {writer.unanswered} unanswered")
