"""Servers on the last release's own code, beside servers on this one."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.cluster import Server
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
