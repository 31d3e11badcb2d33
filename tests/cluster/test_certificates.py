"""Zones, names, rotation, and what the settings may say."""

import pytest

from ebc_cluster.pki.zones import DAY, Zones
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from support.cluster import OURS, PKI, SMALL, TOKEN

pytestmark = pytest.mark.in_process


@pytest.mark.parametrize(
    "days, yellow, red", [(365, 210, 120), (3650, 540, 360), (73, 42, 24), (7300, 1080, 720)]
)
def test_zones(days, yellow, red):
    zones = Zones.of((0, days * DAY), days)
    lefts = (yellow + 0.1, yellow - 0.1, red + 0.1, red - 0.1, -1)
    assert [zones.at((days - left) * DAY) for left in lefts] == [
        "green",
        "yellow",
        "yellow",
        "red",
        "expired",
    ]


def issued(server, *arguments, **options):
    steps = server.report(*(arguments or ["reconcile"]), **options)["steps"]
    return {
        step["file"].removeprefix("/etc/kubernetes/").removeprefix("pki/") for step in steps
    } - {
        step["file"].removeprefix("/etc/kubernetes/pki/")
        for step in steps
        if step["file"].endswith(".key")
    }


def test_green_is_left_and_yellow_renewed(new_server):
    server = new_server()
    server.reconcile()
    assert issued(server, days=154) == set()
    assert server.zones(156) == {"green", "yellow"}
    assert issued(server, days=156) == {"apiserver.crt"}
    assert issued(server, days=3109) == {"apiserver.crt"}
    assert issued(server, days=3111) == {"ca.crt", "apiserver.crt"}
    assert issued(server, days=3112) == set()


def test_a_clock_before_the_cas_renews_nothing(new_server):
    server = new_server()
    server.reconcile()
    before = server.everything()
    assert "clock reads earlier" in server.reconcile(days=-5000)
    assert "set it first" in server.do("certs", "rotate", days=-5000, code=1).stderr
    assert server.everything() == before
    newcomer = new_server()
    newcomer.reconcile(days=-5000)
    newcomer.verify()


@pytest.mark.slow
def test_only_what_names_the_address_is_reissued(new_server):
    server = new_server(
        profile="kubeadm", endpoint="API.example.test", extra_sans=["*.a.test", "::2"]
    )
    server.reconcile()
    assert server.names() == {
        *("cp", "192.0.2.10", "api.example.test", "10.96.0.1", "*.a.test", "::2", "kubernetes"),
        *(f"kubernetes.default{end}" for end in ("", ".svc", ".svc.cluster.local")),
    }
    server.configure(node_ip="192.0.2.11")
    leaves = {"apiserver.crt", "etcd/server.crt", "etcd/peer.crt"}
    assert issued(server) == leaves | {"scheduler.conf", "controller-manager.conf"}
    assert "192.0.2.10" not in server.names()
    assert issued(server, "certs", "rotate", "admin.conf", "etcd/peer.crt") == {
        "admin.conf",
        "etcd/peer.crt",
    }
    assert issued(server, "certs", "rotate", "front-proxy-ca") == {
        "front-proxy-ca.crt",
        "front-proxy-client.crt",
    }
    assert len(issued(server, "certs", "rotate")) == 11
    assert "did you mean apiserver?" in server.do("certs", "rotate", "api-server", code=2).stderr
    conf = server / "/etc/kubernetes/admin.conf"
    conf.write_bytes(conf.read_bytes()[:-150])
    assert issued(server) == {"admin.conf"}


def test_names_that_someone_else_gave_a_leaf_are_kept(new_server):
    server = new_server(extra_sans=["theirs.test"])
    server.reconcile()
    (server / f"{OURS}/sync.json").unlink()
    server.configure(extra_sans=["ours.test"])
    server.reconcile()
    server.configure(extra_sans=[])
    server.reconcile()
    assert server.names() == {"192.0.2.10", "theirs.test"}


USER = {"issuer": "ca", "common-name": "a"}
JOIN = {"bootstrap": {"join-command": ["join"]}}
WORKER = {"role": "worker", "token": None, "endpoint": "a"}


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"token": None}, "needs one of token and token-file"),
        ({"token": "CANARY"}, "needs 16 characters"),
        ({"tokn": "CANARY"}, "did you mean token?"),
        ({"datastore": "redis://CANARY"}, "datastore must be a URL"),
        ({"profile": "kubeadmin"}, "must be one of"),
        ({"profile": SMALL | {"cas": {"other": {"common-name": "x"}}}}, "issuer of apiserver"),
        ({"profile": SMALL | {"files": ["../CANARY"]}}, "a plain path below pki-dir"),
        ({"profile": SMALL | {"files": ["ca.key"]}}, "one name, or one file"),
        (
            {"profile": SMALL | {"leaves": {"a": {"issuer": "ca", "common-name": "{x}"}}}},
            "placeholder",
        ),
        (
            {"profile": SMALL | {"kubeconfigs": {"a": USER | {"path": f"{PKI}//ca.key"}}}},
            "one file",
        ),
        ({"profile": SMALL | {"kubeconfigs": {"a": USER | {"server": "a'b"}}}}, "quotes"),
        ({"profile": {"cas": {"ca": {"common-name": "é" * 33}}}}, "over 64 bytes"),
        ({"node-ip": "fe80::1%eth0"}, "no %zone"),
        ({"node-ip": "10.0.0.1/24"}, "node-ip must be an IP address"),
        ({"service-cidr": "10.0.0.1/32"}, "service-cidr"),
        ({"extra-sans": ["a.test:6443"]}, "take no port"),
        ({"endpoint": "::1:6443"}, "IPv6 in brackets"),
        ({"restart-command": "CANARY now"}, "must be an array"),
        ({"restart-command": ["CANARY now"]}, "not given to a shell"),
        ({"restart-command": ["x", "{node_ip}"]}, "write {node-ip}"),
        (JOIN | {"datastore": "sqlite:///a"}, "needs an endpoint"),
        (JOIN | {"endpoint": "a"}, "needs a datastore"),
        ({"role": "worker"}, "holds no cluster secret"),
        (WORKER | {"bootstrap": {"join-command": ["x", "{join-token}"]}}, "token --join"),
        ({"bootstrap": {"listen": ":9000"}}, "only with init"),
        ({"bootstrap": {"on-failure": "wipe-and-reboot"}}, "needs a state"),
        ({"state": {"path": "/"}}, "inside one another"),
        ({"state": {"path": "/var/lib"}}, "inside one another"),
        ({"state": {"path": "/s", "binds": ["/s/x"]}}, "inside one another"),
        ({"state": {"path": "/s/../var"}}, "without .."),
    ],
)
def test_refused_settings(settings, message):
    with pytest.raises(Failure) as caught:
        parse({"cluster": {"token": TOKEN} | settings})
    assert message in str(caught.value) and "CANARY" not in str(caught.value)
