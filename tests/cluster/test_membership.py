"""`adopt`, `leave` and `remove`, and the dry runs of what erases something."""

import pytest

from cluster.test_scenarios import own_ca
from support.cluster import OURS, PKI
from support.datastores import all_stored

pytestmark = pytest.mark.in_process
KEY = b"PRIVATE KEY"


def hook(rig, body=""):
    return rig.script("{removed-name}@{removed-address}", body)


def known(server):
    return server.do("certs", "rekey", "ca", "--stage=trust", "--dry-run").stdout.splitlines()[0]


def test_new_servers_join_an_adopted_cluster(rig, store):
    server = rig.server()
    own_ca(server)
    server.write("/etc/kubernetes/kubelet.conf", "")
    assert "ebc-cluster adopt" in server.do("bootstrap", code=1).stderr
    before = server.everything()
    assert "would mark the cluster as ready" in server.do("adopt", "--dry-run").stdout
    assert server.everything() == before and not any(all_stored(store).values())
    assert "the next reconcile will issue" in server.do("adopt").stderr
    added = server.everything().items() - before.items()
    assert all(path.is_relative_to(server / OURS) for path, _ in added)
    assert "has finished" in server.do("bootstrap").stderr
    newcomer = rig.server()
    newcomer.do("bootstrap")
    assert rig.steps() == ["join"] and newcomer.shared() == server.shared()


def test_adopt_needs_a_cluster_and_a_datastore_that_holds_no_other(
    new_server, named_servers, store
):
    named_servers("a")
    server, records = new_server(), all_stored(store)
    assert "no cluster to adopt" in server.do("adopt", code=1).stderr
    own_ca(server)
    server.write("/etc/kubernetes/kubelet.conf", "")
    assert "another cluster's CAs" in server.do("adopt", code=1).stderr
    assert all_stored(store) == records and server.report("status")["phase"] == "new"


@pytest.mark.slow
def test_a_server_that_has_left_does_not_get_its_keys_back(rig, named_servers, store):
    (other,) = named_servers("a")
    server = rig.server(cluster={"node_name": "b", "remove_command": hook(rig)})
    server.do("bootstrap")
    server.do("certs", "rekey", "ca", "--stage=trust")  # It leaves keys in backups and sync.json.
    before = all_stored(store), server.everything()
    assert f"would erase {PKI}/ca.key" in server.do("leave", "--dry-run").stdout
    assert (all_stored(store), server.everything()) == before
    server.do("leave")
    assert rig.steps() == ["init", "b@192.0.2.10", "cleanup"]
    for command in ("reconcile", "bootstrap", "watch"):
        assert "has left its cluster" in server.do(command).stderr
    for command in ("certs rotate", "adopt", "certs rekey ca --stage=sign"):
        server.do(*command.split(), code=1)
    assert not any(KEY in data for data, _ in server.everything().values())
    assert not (server / f"{OURS}/sync.json").exists()
    assert server.report("status")["phase"] == "left"
    other.reconcile()
    other.do("restart", "--done")
    other.do("certs", "rekey", "ca", "--stage=sign")  # It does not wait for b.
    (server / f"{OURS}/left").unlink()
    server.do("bootstrap")
    assert rig.steps()[-1] == "join" and server.shared() == other.shared()


@pytest.mark.parametrize("obstacle", ["hook", "key", "bare key", "edited file", "datastore"])
@pytest.mark.slow
def test_leave_erases_nothing_after_a_failure_unless_forced(rig, named_servers, obstacle):
    (server,) = named_servers("a", remove_command=hook(rig, "false" * (obstacle == "hook")))
    if obstacle in ("key", "bare key"):
        own_ca(server)
    if obstacle == "bare key":
        (server.pki / "ca.crt").unlink()
    elif obstacle == "edited file":
        server.write(f"{PKI}/notes", "shared")
        server.reconcile()
        server.write(f"{PKI}/notes", "only here")
    elif obstacle == "datastore":
        server.configure(datastore="sqlite:///no/such/folder/db")
    files = server.shared()
    assert "With --force" in server.do("leave", "--timeout=0.1", code=1).stderr
    assert server.shared() == files
    server.do("leave", "--force", "--timeout=0.1")
    assert server.shared() == {}


def test_remove_runs_the_hook_and_then_forgets_the_server(rig, named_servers, store):
    (a,) = named_servers("a", remove_command=hook(rig, f"[ -e {rig.folder}/mended ]"))
    named_servers(["dead"], node_ip="192.0.2.99")
    before = all_stored(store)
    assert "did you mean dead?" in a.do("remove", "deed", code=1).stderr
    assert "ebc-cluster leave" in a.do("remove", "a", code=1).stderr
    assert "would run remove-command" in a.do("remove", "dead", "--dry-run").stdout
    assert rig.steps() == []
    assert "exited with 1" in a.do("remove", "dead", code=1).stderr
    assert all_stored(store) == before
    (rig.folder / "mended").touch()
    a.do("remove", "DEAD")
    assert rig.steps() == ["dead@192.0.2.99"] * 2 and known(a) == "known servers: a"


def test_no_operation_acts_on_another_cluster_with_the_same_token(named_servers, new_store):
    (server,), other = named_servers("a", restart_command=["true"]), new_store()
    named_servers("x", datastore=other.url)
    server.configure(datastore=other.url)
    before = all_stored(other), server.shared()
    for command in (
        *("health", "export -", "remove x", "leave", "restart", "restart --dry-run", "forget"),
        "kubeconfig --user=a",
        *("certs rekey ca --stage=trust", "rotate-token --new-token-file=-"),
    ):
        done = server.do(*command.split(), stdin="x" * 16, code=1)
        assert "holds another cluster's CAs" in done.stdout + done.stderr
    assert (all_stored(other), server.shared()) == before


def test_a_renamed_server_is_listed_once(named_servers):
    (server,) = named_servers("a")
    server.configure(node_name="b")
    server.reconcile()
    assert known(server) == "known servers: b"


def test_the_dry_runs_of_bootstrap_prepare_and_forget(rig, store):
    def plan(*command):
        before = all_stored(store), server.everything(), rig.steps()
        printed = server.do(*command, "--dry-run").stdout
        assert (all_stored(store), server.everything(), rig.steps()) == before
        return printed

    server = rig.server(init=f"[ -e {rig.folder}/mended ]", cluster={"state": {"path": "/state"}})
    assert "would run init-command" in plan("bootstrap")
    server.do("bootstrap", code=1)
    assert plan("prepare") == "would wipe /state\n"
    assert "would run cleanup-command" in plan("bootstrap", "--retry")
    (rig.folder / "mended").touch()
    server.do("bootstrap", "--retry")
    assert plan("prepare") == plan("bootstrap") == ""
    assert "would clear the mark" in plan("forget", "--force")
