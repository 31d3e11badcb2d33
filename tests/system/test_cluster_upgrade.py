"""Servers on the last release's own code, beside servers on this one."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ebc_core import __version__
from support.cluster import TOKEN, Server
from support.datastores import stored
from system.rig import releases


@pytest.fixture(scope="module")
def downgrade(tmp_path_factory):
    """downgrade(server) makes a server run that release, until `upgrade(server)`."""
    folder = releases.unpack(releases.LAST, tmp_path_factory.mktemp("released"))

    def switch(server):
        server.env["PYTHONPATH"] = f"{folder}/core:{folder}/cluster"
        where = server.run(sys.executable, "-c", "import ebc_cluster; print(ebc_cluster.__file__)")
        assert where.stdout.startswith(str(folder))
        return server

    return switch


def upgrade(server: Server):
    del server.env["PYTHONPATH"]


@pytest.mark.parametrize("founder", ["released", "new"])
def test_both_releases_share_one_cluster(downgrade, rig, store, founder):
    old = downgrade(rig.server(cluster={"node_name": "old", "profile": "kubeadm"}))
    settings = {"node_name": "new", "profile": "kubeadm", "restart_command": ["true"]}
    new = rig.server(cluster=settings)
    for server in (old, new) if founder == "released" else (new, old):
        server.do("bootstrap")
    assert rig.steps() == ["init", "join"]
    new.do("restart")
    for renewer in (old, new):
        before = renewer.shared()
        renewer.do("certs", "rotate", "ca")
        with ThreadPoolExecutor() as pool:
            list(pool.map(Server.reconcile, (old, new)))
        assert old.shared() == new.shared() != before
    record = stored(store)
    upgrade(old)
    assert old.report("reconcile")["steps"] == [] and stored(store) == record
    assert downgrade(new).report("reconcile")["steps"] == []  # A server may also go back.


def test_what_the_last_release_drops_from_the_records_comes_back(downgrade, new_server, store):
    old, new, gone = servers = [
        new_server(node_name=name, restart_command=["true"]) for name in ("old", "new", "gone")
    ]
    downgrade(old)
    for server in servers:
        server.reconcile()
    new.do("remove", "gone")
    new.do("rotate-token", "--new-token-file=-", stdin=f"{TOKEN}-new")
    for server in (old, new):
        server.configure(token=f"{TOKEN}-new")
    for stage, rekeyer in (("trust", old), ("sign", new), ("drop", old)):
        rekeyer.do("certs", "rekey", "ca", f"--stage={stage}")
        for server in (old, new):
            server.reconcile()
            server.do("restart")
    for server in (old, new):
        server.do("health")
    releases_seen = {row["name"]: row["release"] for row in new.report("servers")}
    assert releases_seen == {"new": __version__, "old": None}
    store.empty()
    downgrade(gone).reconcile()  # Under the retired token, with the dropped CA.
    for server in (new, old):
        server.reconcile()
    assert old.shared() == new.shared() != gone.shared()
    upgrade(old)
    old.reconcile()
    old.do("health")
