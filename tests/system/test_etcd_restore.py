"""Snapshots and restores, with real etcd members and, in the long test, real API servers."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import threading
from contextlib import ExitStack

import pytest

from support.cluster import OURS
from support.kills import cut_short
from support.node import wait_for
from support.servers import free_port
from system.rig import kubernetes_node
from system.rig.control_planes import ENDPOINT, HUB, ControlPlane, join_command
from system.rig.etcd_members import MANIFEST, Plane
from system.rig.traffic import LoadBalancer

NEW_TOKEN = "CANARY-the-new-token"


@pytest.fixture
def new_plane(tmp_path, store):
    ports, has_ended, threads = (free_port(), free_port()), threading.Event(), []

    def make(number, folder="", **settings):
        root = tmp_path / (folder or f"cp-{number}")
        plane = Plane(root, number, ports, **{"datastore": store.url} | settings)
        threads.append(threading.Thread(target=plane.be_kubelet, args=[has_ended]))
        threads[-1].start()
        plane.do("bootstrap")
        return plane

    yield make
    has_ended.set()
    for thread in threads:
        thread.join()


@pytest.fixture
def first(new_plane, tmp_path):
    """A server of one, and the snapshot of its key `before`."""
    made = new_plane(0)
    wait_for(lambda: made.etcdctl("put before loss"))
    made.do("etcd", "snapshot", tmp_path / "snapshot")
    return made


def switch_off(*planes):
    for plane in planes:
        plane.is_on = False
    wait_for(lambda: not any((plane / "/running").exists() for plane in planes))


def old_data(server):
    return [path.read_bytes() for path in (server / OURS).glob("backups/etcd-*/member*/snap/db")]


def test_a_lost_quorum_is_restored_and_the_other_server_joins_again(first, new_plane, tmp_path):
    a, b, snapshot = first, new_plane(1), tmp_path / "snapshot"
    assert snapshot.stat().st_mode & 0o777 == 0o600
    wait_for(lambda: a.etcdctl("put after snapshot"))
    assert "still has its quorum, on cp-0" in a.do("etcd", "restore", snapshot, code=1).stderr
    switch_off(b)
    a.do("etcd", "restore", snapshot)
    assert a.etcdctl("get --prefix ''").split() == ["before", "loss"]
    assert "another one has been restored" in b.do("etcd", "restore", snapshot, code=1).stderr
    assert "restored on another server" in b.reconcile()
    assert not (b / MANIFEST).exists()
    b.is_on = True
    b.do("bootstrap")
    wait_for(lambda: [row["etcd"] for row in a.report("servers")] == ["in quorum"] * 2, 60)
    for server in (a, b):
        assert [b"after" in each for each in old_data(server)] == [True]
        assert "restored" not in server.reconcile()
        server.do("health")


def test_a_new_machine_takes_the_keys_and_the_data(first, new_plane, new_store, tmp_path):
    switch_off(first)
    new = new_plane(0, "new", datastore=new_store().url, token=NEW_TOKEN)
    command = "etcd", "restore", tmp_path / "snapshot"
    assert "give that one with --token-file" in new.do(*command, code=1).stderr
    command += ("--token-file", new.write("/old-token", first.cluster["token"]))
    assert "is of another cluster" in new.do(*command, code=1).stderr
    new.do(*command, "--force")
    assert new.shared() == first.shared()
    assert new.etcdctl("get before").split() == ["before", "loss"]
    new.do("health")


def test_the_watcher_takes_snapshots_and_prunes_only_its_own(first):
    first.configure(snapshots={"path": "/copies", "interval": 1, "keep": 2})
    spared = [first.write(f"/copies/{n}-20200101T000000Z.snapshot", "") for n in ("cp-1", "x-cp-0")]
    pruned = [first.write(f"/copies/cp-0-{y}0101T000000Z.snapshot", "") for y in (2020, 2021)]
    pruned.append(first.write("/copies/.cp-0-20220101T000000Z.snapshot.ebc-new", ""))
    with first.start("ebc-cluster", "watch", stderr=subprocess.DEVNULL) as watcher:
        try:
            wait_for(lambda: not any(path.exists() for path in pruned), 60)
        finally:
            watcher.terminate()
    first.configure(datastore="sqlite:///proc/no/datastore.db")
    assert "this server's own keys" in first.do("etcd", "snapshot", "--timeout=1").stderr
    kept = sorted((first / "/copies").glob("cp-0-*"))
    assert len(kept) == 2 and all(path.exists() for path in spared)
    switch_off(first)
    first.do("etcd", "snapshot", code=1)
    assert sorted((first / "/copies").glob("cp-0-*")) == kept
    assert "the last snapshot has failed" in first.do("health", "--timeout=1", code=1).stdout


@pytest.mark.long
@pytest.mark.parametrize("has_own_disk", [False, True])
def test_a_kill_at_any_write_is_finished_by_the_same_command(
    first, new_plane, tmp_path, private, has_own_disk
):
    """The first server is killed in its restore, and the other as it sets its data aside."""
    a, b, command = first, new_plane(1), ("etcd", "restore", tmp_path / "snapshot")
    wait_for(lambda: a.etcdctl("put after snapshot"))
    switch_off(a, b)
    for server in (a, b):
        server.configure(ready_command=None)
        for unused in (server / "/state/etcd").glob("member/wal/*"):
            os.truncate(unused, 1)  # It would only slow the copies.
        if has_own_disk:  # A rename cannot leave a mount.
            private.run("mount", "--bind", *[server / "/state/etcd"] * 2)
            server.prefix = private.prefix
    for server, arguments in ((a, command), (b, ("reconcile",))):
        manifest, database = (server / MANIFEST).read_text(), server / "/state/etcd/member/snap/db"
        old, saved = database.read_bytes(), tmp_path / f"saved-{server.address}"
        shutil.copytree(server.root, saved / "root")
        shutil.copy(tmp_path / "0.db", saved)
        for count in itertools.count():
            subprocess.run(["find", server.root, "-type", "f", "-delete"], check=True)
            for folder in ("/state/etcd/member", "/state/etcd/.ebc-restore", f"{OURS}/backups"):
                shutil.rmtree(server / folder, ignore_errors=True)
            shutil.copytree(saved / "root", server.root, dirs_exist_ok=True)
            shutil.copy(saved / "0.db", tmp_path)
            code = cut_short(server, count, "ebc-cluster", *arguments).returncode
            assert old in old_data(server) or database.read_bytes() == old
            if code:
                assert code == -signal.SIGKILL
                server.do(*arguments)
            assert old in old_data(server) and not (server / f"{OURS}/restore.json").exists()
            if server is a:
                assert b"before" in database.read_bytes() and b"after" not in database.read_bytes()
                assert (server / MANIFEST).read_text() == manifest
                assert json.loads((a / f"{OURS}/sync.json").read_text())["superseded"]
            else:
                assert not os.listdir(b / "/state/etcd") and b.report("status")["phase"] == "new"
            if not code:
                break
        assert count > 10


@pytest.fixture
def planes(new_server, private):
    kubernetes, etcd = kubernetes_node.programs(), kubernetes_node.newer_etcd() / "usr/bin"
    private.ip("link add bridge0 type bridge", f"addr add {HUB}/24 dev bridge0")
    private.ip("link set bridge0 up")
    steps = {"join-command": join_command(kubernetes), "join-token-ttl": 3600}
    settings = {"profile": "kubeadm", "node_ip": None, "endpoint": ENDPOINT, "bootstrap": steps}
    with ExitStack() as stack:
        made = []
        for n in range(3):
            server = new_server(node_name=f"cp-{n}", **settings)
            server.tool("etcdutl", f'exec {etcd}/etcdutl "$@"')
            plane = ControlPlane(server, n, private, kubernetes, etcd / "etcd")
            made.append(stack.enter_context(plane))
        stack.enter_context(LoadBalancer(private, [each.address for each in made]))
        yield made


@pytest.mark.long
def test_an_object_from_before_the_loss_is_on_every_api_server_after_it(planes, tmp_path):
    first, *others = planes
    server, snapshot = first.server, tmp_path / "snapshot"

    def names(kind, plane=first):
        done = plane.kubectl("get", kind, "-o=name", f"--server=https://{plane.address}:6443")
        return {line.partition("/")[2] for line in done.stdout.split()}

    def revision():
        listed = first.kubectl("get", "--raw=/api/v1/namespaces", check=True).stdout
        return int(json.loads(listed)["metadata"]["resourceVersion"])

    def register(plane):
        label = {"node-role.kubernetes.io/control-plane": ""}
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": plane.name, "labels": label},
        }
        path = server.write("/node", json.dumps(node))
        wait_for(lambda: not first.kubectl("create", "-f", path, "--validate=false").returncode, 90)

    def join(plane):
        plane.server.do("bootstrap")
        wait_for(lambda: "kept" in names("configmaps", plane), 240)
        register(plane)

    first.init_by_hand()
    server.do("adopt")
    register(first)
    first.kubectl("create", "configmap", "kept", check=True)
    for plane in others:
        join(plane)
    token = "-n=kube-system", "secret", f"bootstrap-token-{server.do('token', '--join').stdout[:6]}"
    assert first.kubectl("get", *token, "-o=jsonpath={.data.expiration}", check=True).stdout
    first.kubectl("delete", *token, check=True)  # As Kubernetes does once it has expired.
    others[0].server.do("etcd", "snapshot", snapshot)
    first.kubectl("create", "configmap", "lost", check=True)
    last_seen = revision()

    for plane in others:
        plane.is_on = False
    wait_for(lambda: not any(row["etcd"] == "in quorum" for row in server.report("servers")), 90)
    server.do("etcd", "restore", snapshot)
    wait_for(lambda: not first.kubectl("get", "--raw=/readyz").returncode, 90)
    assert names("nodes") == {"cp-0"} and revision() > last_seen
    for plane in others:  # In the order of a boot.
        plane.server.reconcile()
        plane.is_on = True
        join(plane)
    for plane in planes:
        assert names("configmaps", plane) & {"kept", "lost"} == {"kept"}
        assert len(old_data(plane.server)) == 1
        plane.server.do("health")

    others[1].is_on = False
    wait_for(lambda: server.do("remove", "cp-2", code=None).returncode == 0, 90)
    assert names("nodes") == {"cp-0", "cp-1"}
    assert [row["etcd"] for row in server.report("servers")] == ["in quorum"] * 2
