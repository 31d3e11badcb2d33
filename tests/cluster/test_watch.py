"""The watcher, as far as it needs no root. Addresses and clock steps are in the system tests."""

import socket

import pytest

from ebc_cluster.watch.pacing import Limit, Timer
from support.cluster import SMALL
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
