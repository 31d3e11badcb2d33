"""A real etcd, kube-apiserver, kubectl and kubeadm on the files that we make."""

import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from support.node import wait_for
from support.watching import Watching
from system.rig.cache import conda
from system.rig.datastores import etcd_command

ADDRESS = "192.0.2.10"


@pytest.fixture(scope="session")
def kubernetes():
    return conda("kubernetes-server=1.34", "kubernetes-client=1.34")


@pytest.fixture
def kubeadm_server(new_server, private):
    private.ip(f"addr add {ADDRESS}/24 dev eth0")

    def make(**settings):
        server = new_server(**{"profile": "kubeadm", "node_ip": None} | settings)
        server.prefix = private.prefix
        return server

    return make


@pytest.fixture
def control_plane(private, kubernetes, tmp_path):
    @contextmanager
    def start(server, address=ADDRESS):
        """Gives once `kubectl get ns` works."""
        pki = server.pki
        etcd = private.start(
            tmp_path,
            *etcd_command("https://127.0.0.1:2379", 2380),
            *(f"--cert-file={pki}/etcd/server.crt", f"--key-file={pki}/etcd/server.key"),
            *("--client-cert-auth", f"--trusted-ca-file={pki}/etcd/ca.crt"),
        )
        files = {
            "etcd-cafile": "etcd/ca.crt",
            "etcd-certfile": "apiserver-etcd-client.crt",
            "etcd-keyfile": "apiserver-etcd-client.key",
            "client-ca-file": "ca.crt",
            "tls-cert-file": "apiserver.crt",
            "tls-private-key-file": "apiserver.key",
            "service-account-key-file": "sa.pub",
            "service-account-signing-key-file": "sa.key",
            "requestheader-client-ca-file": "front-proxy-ca.crt",
        }
        api = private.start(
            tmp_path,
            *(
                kubernetes / "kube-apiserver",
                *(f"--{flag}={pki}/{name}" for flag, name in files.items()),
            ),
            *(f"--bind-address={address}", f"--advertise-address={address}"),
            *("--etcd-servers=https://127.0.0.1:2379", "--endpoint-reconciler-type=none"),
            *("--service-account-issuer=https://kubernetes.default", "--authorization-mode=RBAC"),
        )

        def kubectl(name, *arguments):
            config = ("--kubeconfig", server / f"/etc/kubernetes/{name}", "--cache-dir", tmp_path)
            command = [*private.prefix, kubernetes / "kubectl", *config, *arguments]
            return subprocess.run(command, capture_output=True, text=True).stdout

        def works():
            assert api.poll() is None, (tmp_path / "kube-apiserver.log").read_text()
            return "kube-system" in kubectl("super-admin.conf", "get", "ns")

        wait_for(works, 120)
        wait_for(lambda: "system:kube-scheduler" in kubectl("scheduler.conf", "auth", "whoami"))
        yield
        for process in (api, etcd):
            process.kill()
            process.wait()

    return start


@pytest.mark.parametrize("scenario", ["deleted", "moved", "eleven years later"])
def test_kubectl_works(kubeadm_server, control_plane, new_store, store, private, scenario):
    a, b = kubeadm_server(), kubeadm_server()
    if scenario == "eleven years later":
        for server in (a, b):
            server.run(*private.prefix, "faketime", "-f", "-4018d", "ebc-cluster", "reconcile")
            assert server.zones() == {"expired"}
    elif scenario == "moved":
        b.configure(datastore=new_store().url)
    a.reconcile()
    b.reconcile()
    if scenario == "deleted":
        b.delete_pki()
    b.configure(datastore=store.url)
    b.reconcile()
    # A's kubeconfig against B's API server.
    (b / "/etc/kubernetes/super-admin.conf").write_bytes(
        (a / "/etc/kubernetes/super-admin.conf").read_bytes()
    )
    with control_plane(b):
        assert a.shared() == b.shared()


def test_kubectl_works_at_a_new_address(kubeadm_server, control_plane, private):
    server = kubeadm_server()
    server.reconcile()
    with Watching(server) as watch:
        private.ip("addr flush dev eth0", "addr add 198.51.100.7/24 dev eth0")
        assert watch.restarts(1) == [["address", ADDRESS, "198.51.100.7"]]
    with control_plane(server, "198.51.100.7"):
        assert ADDRESS not in server.names()


def test_etcd_with_client_certificates_as_a_datastore(kubeadm_server, control_plane):
    host = kubeadm_server()
    host.reconcile()
    guest = kubeadm_server(datastore="https://127.0.0.1:2379", datastore_cafile="/tls/etcd/ca.crt")
    shutil.copytree(host.pki, guest / "/tls")
    with control_plane(host):
        assert "gave up" in guest.reconcile("--timeout=1", code=1)
        client = "/tls/etcd/healthcheck-client"
        guest.configure(datastore_certfile=f"{client}.crt", datastore_keyfile=f"{client}.key")
        guest.reconcile()
        shared = guest.shared()
        guest.delete_pki()
        guest.reconcile()
    assert guest.shared() == shared


@pytest.fixture
def kubeadm(private, kubernetes):
    """kubeadm's kubeconfig folder is fixed, so the server's is mounted there."""

    def run(server, *arguments):
        (server / "/etc/kubernetes").mkdir(parents=True, exist_ok=True)
        script = """mount -t tmpfs none /etc; mkdir /etc/kubernetes
            mount --bind "$0" /etc/kubernetes; exec "$@";"""
        inside = ("unshare", "--mount", "sh", "-ec", script, server / "/etc/kubernetes")
        return private.run(*inside, kubernetes / "kubeadm", *arguments)

    private.ip("route add default dev eth0")
    return run


INIT = ("--kubernetes-version=1.34.0", f"--apiserver-advertise-address={ADDRESS}")


def test_kubeadm_finds_everything_and_uses_it(kubeadm_server, kubeadm):
    server = kubeadm_server(node_name=None)
    server.reconcile()
    before = server.everything()
    found = json.loads(
        kubeadm(server, "certs", "check-expiration", "--kubeconfig=/none", "-o=json")
    )
    rows = found["certificates"] + found["certificateAuthorities"]
    assert len(rows) == 14 and not any(row.get("missing") for row in rows)
    kubeadm(server, "init", "phase", "certs", "all", *INIT)
    kubeadm(server, "init", "phase", "kubeconfig", "all", *INIT)
    assert before.items() <= server.everything().items()


def test_kubeadms_own_pki_is_adopted_without_a_change(kubeadm_server, kubeadm):
    server = kubeadm_server(node_name=None, endpoint="api.test:6443")
    flags = (*INIT, "--control-plane-endpoint=api.test:6443")
    kubeadm(
        server, "init", "phase", "certs", "all", *flags, "--apiserver-cert-extra-sans=theirs.test"
    )
    kubeadm(server, "init", "phase", "kubeconfig", "all", *flags)
    before = server.everything()
    assert not server.report("reconcile")["changed"]
    assert before.items() <= server.everything().items()
    server.do("certs", "rotate")
    assert "theirs.test" in server.names()
