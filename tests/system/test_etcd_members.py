"""Failed joins, a new address and `leave`, against real etcd members on loopback."""

import signal
import threading

import pytest

from support.node import wait_for
from support.servers import free_port
from system.rig.etcd_members import MANIFEST, Plane


@pytest.fixture
def planes(tmp_path, store):
    ports, has_ended = (free_port(), free_port()), threading.Event()
    made = [Plane(tmp_path / f"cp-{n}", n, ports, datastore=store.url) for n in range(3)]
    threads = [threading.Thread(target=each.be_kubelet, args=[has_ended]) for each in made]
    for thread in threads:
        thread.start()
    try:
        made[0].do("bootstrap")
        wait_for(lambda: made[0].etcdctl("put before loss"))
        yield made
    finally:
        has_ended.set()
        for thread in threads:
            thread.join()


def test_a_join_that_is_cut_after_its_promotion_keeps_the_quorum(planes):
    a, b, _ = planes
    b.write("/cut", "")
    b.do("bootstrap", code=-signal.SIGKILL)
    b.is_on = False
    wait_for(lambda: not a.etcdctl("put needs b"))
    assert "may count on the member in /state/etcd/member" in b.do("prepare").stderr
    assert (b / "/state/etcd/member").exists()
    first_id = a.report("servers")[1]["etcd_member"]
    b.is_on = True
    assert "joining again" in b.do("bootstrap").stderr
    assert wait_for(lambda: a.etcdctl("get before")).split() == ["before", "loss"]
    rows = a.report("servers")
    assert [row["etcd"] for row in rows] == ["in quorum"] * 2
    assert first_id not in (None, rows[1]["etcd_member"])
    assert rows[1]["etcd_member"] in a.etcdctl("member list")


@pytest.mark.long
def test_the_peer_url_follows_a_new_address_and_no_command_costs_the_quorum(planes):
    a, b, c = planes
    for joiner in (b, c):
        joiner.do("bootstrap")
    c.configure(node_ip="127.0.0.33")
    c.reconcile("--mark-change")
    manifest = c / MANIFEST
    c.write(f"{MANIFEST}.new", manifest.read_text().replace(c.address, "127.0.0.33")).rename(
        manifest
    )
    wait_for(lambda: "etcd looks for this server at" in c.do("health", code=1).stdout, 60)
    c.do("restart")
    assert "127.0.0.33" in a.etcdctl("member list") and c.address not in a.etcdctl("member list")
    c.do("health")
    assert "cp-2 is alive" in a.do("remove", "cp-2", code=1).stderr
    c.is_on = False
    wait_for(lambda: not (c / "/running").exists())
    for command in ("restart", "leave"):
        wait_for(
            lambda: a.etcdctl("put has quorum") and b.report("servers")[1]["etcd"] == "in quorum"
        )
        assert "since cp-2 is not ready" in b.do(command, code=1).stderr
    a.do("remove", "cp-2")
    b.do("leave")
    assert not (b / "/state/etcd").exists()
    assert wait_for(lambda: a.etcdctl("put still works"))
    assert len(a.etcdctl("member list").splitlines()) == 1
