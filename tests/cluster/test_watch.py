"""The watcher, as far as it needs no root. Addresses and clock steps are in the system tests."""

import socket

import pytest

from ebc_cluster.watch.pacing import Limit, Timer
from support.cluster import SMALL
from support.node import REPOSITORY
from support.watching import Watching


@pytest.mark.slow
def test_a_red_certificate_is_renewed_and_a_failed_restart_is_retried(new_server, tmp_path):
    brief = {"apiserver": SMALL["leaves"]["apiserver"] | {"days": 6 / 86400}}
    server = new_server(profile=SMALL | {"leaves": brief})
    server.reconcile()
    old = server.certificate("apiserver")
    with Watching(server, f"mkdir {tmp_path}/tried && exit 1; true") as watch:
        assert watch.restarts(2) == [["certificates", "192.0.2.10", "192.0.2.10"]] * 2
        watch.wait_for_log("restarted")
        assert "red zone" in watch.log() and "exited with 1" in watch.log()
    assert server.certificate("apiserver") != old


@pytest.mark.slow
def test_a_ca_renewed_elsewhere_arrives_and_yellow_is_left(new_server):
    a, b = new_server(), new_server(check_interval=0.5)
    a.reconcile(days=-200)
    b.reconcile(days=-200)
    with Watching(b) as watch:
        watch.wait_for_log("keep /etc/kubernetes/pki/ca.crt")
        assert b.zones() == {"green", "yellow"}
        a.do("certs", "rotate", "ca")
        assert watch.restarts(1)[0][0] == "certificates"
    assert b.shared() == a.shared()


@pytest.mark.slow
def test_a_restart_that_is_owed_outlasts_the_watcher(new_server):
    server = new_server()
    with Watching(server, "false") as watch:
        watch.restarts(1)
    with Watching(server) as watch:
        assert watch.restarts(1)[0][0] == "certificates"


@pytest.mark.parametrize("has_cluster", [True, False])
def test_readiness(node, new_server, tmp_path, has_cluster):
    subject = new_server() if has_cluster else node
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0{tmp_path}"[:100])
        systemd.settimeout(30)
        with subject.start(
            "ebc-cluster", "watch", env={"NOTIFY_SOCKET": f"@{name[1:]}"}
        ) as process:
            try:
                assert systemd.recv(100) == b"READY=1"
            finally:
                if has_cluster:
                    process.terminate()
            assert process.wait(30) == 0


def test_a_burst_ends_and_flapping_is_limited():
    timer, limit = Timer(), Limit()
    for now in range(100, 115):
        timer.after_burst(now, 2)
    assert timer.due == 115
    for now in range(5):
        assert limit.wait(now) == 0
        limit.count(now)
    assert (limit.wait(10), limit.wait(300)) == (290, 0)


@pytest.mark.parametrize(
    "old, new, before, after",
    [
        (
            "10.0.0.1",
            "10.0.0.7",
            "10.0.0.1 https://10.0.0.1:2 10.0.0.12 110.0.0.1 10x0.0.1",
            "10.0.0.7 https://10.0.0.7:2 10.0.0.12 110.0.0.1 10x0.0.1",
        ),
        ("fd::1", "fd::7", "[fd::1]:2 fd::1a fd::1:2 fd::1", "[fd::7]:2 fd::1a fd::1:2 fd::7"),
    ],
)
def test_the_kubeadm_restart_script(node, old, new, before, after):
    manifest, calls = (
        node.write("/etc/kubernetes/manifests/etcd.yaml", before, 0o600),
        node / "calls",
    )
    script = REPOSITORY / "examples/kubeadm/restart-control-plane"
    node.tool("crictl", "exit 1")  # A first run fails, at an address that does not last.
    node.run(script, env={"EBC_OLD_ADDRESS": old, "EBC_NEW_ADDRESS": f"{new}7"}, code=1)
    node.tool("crictl", f'[ "$1" = pods ] && echo one two || echo "$@" >>{calls}')
    node.tool("systemctl", f'echo "$@" >>{calls}')
    node.run(script, env={"EBC_OLD_ADDRESS": old, "EBC_NEW_ADDRESS": new})
    assert (manifest.read_text(), manifest.stat().st_mode & 0o777) == (after, 0o600)
    assert calls.read_text().splitlines() == [
        "stopp one",
        "stopp two",
        "try-restart kubelet.service",
    ]
