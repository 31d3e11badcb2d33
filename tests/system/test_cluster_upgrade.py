"""Servers on the first release's own code, beside servers on this one."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster.test_rotate_token import NEW, rotate
from support.cluster import Server
from support.datastores import all_stored, stored
from support.node import REPOSITORY
from system.rig.commands import run

FIRST_RELEASE = "df47a38"


@pytest.fixture(scope="module")
def downgrade(tmp_path_factory):
    """downgrade(server) makes a server run that release, until `upgrade(server)`."""
    if subprocess.run(["git", "-C", REPOSITORY, "cat-file", "-e", FIRST_RELEASE]).returncode:
        pytest.skip("this copy of the source lacks the history")
    folder = tmp_path_factory.mktemp("released")
    run("git", "-C", REPOSITORY, "archive", "--output", folder / "source.tar", FIRST_RELEASE)
    run("tar", "-xf", folder / "source.tar", "-C", folder, "core", "cluster")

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
    assert {json.loads(value)["version"] for value in all_stored(store).values()} == {1}
    record = stored(store)
    upgrade(old)
    assert old.report("reconcile")["steps"] == [] and stored(store) == record
    assert downgrade(new).report("reconcile")["steps"] == []  # A server may also go back.


@pytest.mark.parametrize("change", ["rekey", "token"])
def test_the_release_refuses_the_records_after_a_change_and_keeps_its_files(
    downgrade, new_server, store, change
):
    old, new = downgrade(new_server(node_name="old")), new_server(node_name="new")
    for server in (old, new):
        server.reconcile()
    if change == "rekey":
        done = new.do("certs", "rekey", "ca", "--stage=trust")
    else:
        done = rotate(new)
        for server in (old, new):
            server.configure(token=NEW)
    assert "known servers: new\n" in done.stdout
    before = old.everything(), all_stored(store)
    for command in ("reconcile", "reconcile --push", "certs rotate ca"):
        assert "newer format" in old.do(*command.split(), code=1).stderr
    assert (old.everything(), all_stored(store)) == before
    upgrade(old)
    old.reconcile()
    assert old.shared() == new.shared()
