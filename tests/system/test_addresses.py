"""Address changes in a private network namespace."""

import pytest

from support.cluster import OURS
from support.node import wait_for
from support.watching import Watching

V4, V6 = "192.0.2.10", "2001:db8::10"


@pytest.fixture
def server(new_server, private):
    made = new_server(node_ip=None)
    made.prefix = private.prefix
    return made


def test_a_burst_is_one_restart_and_noise_is_none(server, private):
    private.ip(f"addr add {V4}/24 dev eth0", "route add default dev eth0 metric 100")
    server.reconcile()
    with Watching(server) as watch:
        for name in ("docker0", "eth1"):
            private.add_link(name)
        private.ip("addr add 172.17.0.1/16 dev docker0", "addr add 203.0.113.5/24 dev eth1")
        private.ip(
            "route add default dev eth1 metric 1", "link del eth1", f"addr del {V4}/24 dev eth0"
        )
        watch.wait_for_log("no IPv4 address; waiting")
        assert watch.restarts() == []
        steps = "".join(
            f"addr flush dev eth0\naddr add 192.0.2.{n}/24 dev eth0\n" for n in range(20, 30)
        )
        private.run("ip", "-batch", server.write("/batch", steps))
        watch.wait_for_log("restarted")
        assert watch.restarts() == [["address", V4, "192.0.2.29"]]
    assert server.names() == {"192.0.2.29"}


def test_ipv6_and_a_temporary_address(server, private):
    private.run(
        "sysctl", "-w", "net.ipv6.conf.eth0.use_tempaddr=2", "net.ipv6.conf.eth0.accept_dad=0"
    )
    private.ip(f"addr add {V6}/64 dev eth0 mngtmpaddr")
    assert "temporary" in private.run("ip", "addr")
    server.reconcile("--timeout=1")
    assert server.names() == {V6}
    with Watching(server) as watch:
        private.ip(
            "addr add 2001:db8:1::10/64 dev eth0 mngtmpaddr",
            f"addr del {V6}/64 dev eth0 mngtmpaddr",
        )
        assert watch.restarts(1) == [["address", V6, "2001:db8:1::10"]]
        assert f"from {V6} to 2001:db8:1::10" in watch.log()
    assert server.names() == {"2001:db8:1::10"}


def test_only_a_new_address_changes_the_family(server, private):
    private.ip(f"addr add {V4}/24 dev eth0", f"addr add {V6}/64 dev eth0 nodad")
    server.reconcile()
    with Watching(server) as watch:
        private.ip(f"addr del {V4}/24 dev eth0")
        watch.wait_for_log("no IPv4 address; waiting")
        assert "going on with its last" in server.reconcile("--timeout=1")
        private.ip("addr add 2001:db8:1::10/64 dev eth0 nodad")
        assert watch.restarts(1) == [["address", V4, "2001:db8:1::10"]]


def test_a_change_while_the_node_was_off(server, private):
    private.ip(f"addr add {V4}/24 dev eth0")
    server.reconcile()
    with Watching(server):
        private.ip("link set eth0 mtu 1400")
    private.ip("addr flush dev eth0", "addr add 192.0.2.11/24 dev eth0")
    server.reconcile()  # As at a boot.
    with Watching(server) as watch:
        assert watch.restarts(1) == [["address", V4, "192.0.2.11"]]


def test_the_default_routes_address_is_chosen(server, private):
    assert "set cluster.node-ip" in server.reconcile("--timeout=0.5", code=1)
    private.add_link("eth1")
    private.ip(
        f"addr add {V4}/24 dev eth0",
        "addr add 203.0.113.5/24 dev eth1",
        "route add default dev eth1",
    )
    server.reconcile()
    private.ip("addr flush dev eth0", "addr flush dev eth1")
    assert "going on with its last" in server.reconcile("--timeout=1")
    assert server.names() == {"203.0.113.5"}


def test_a_server_that_lost_the_race_joins_with_the_address_it_has_by_then(rig, private):
    late = rig.server(cluster={"node_ip": None}, join_command=["echo", "{node-ip}"])
    late.prefix = private.prefix
    joining = rig.start(late)
    next(line for line in joining.stderr if "this node's IP address" in line)
    rig.start(rig.server(init=rig.blocking))
    wait_for(rig.steps)
    private.ip(f"addr add {V4}/24 dev eth0")
    rig.wait_for_note(late, "waiting for another server's init")
    assert late.names() == {V4}
    private.ip("addr flush dev eth0", "addr add 192.0.2.11/24 dev eth0")
    rig.go()
    assert joining.wait(60) == 0
    assert (late / f"{OURS}/logs/join.log").read_text().endswith("\n192.0.2.11\n")
    assert late.names() == {"192.0.2.11"}
