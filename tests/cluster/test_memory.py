"""What servers remember when the datastore forgets, and whose name a server may take."""

import shutil

import pytest

from cluster.test_rekey import STAGES, rekey
from cluster.test_rotate_token import NEW, opened_by, rotate
from support.cluster import OURS, SMALL, TOKEN
from support.datastores import all_stored, overwrite, stored
from support.node import SETTINGS, USER_DATA

pytestmark = pytest.mark.in_process


def names(server):
    return [row["name"] for row in server.report("servers") if row["listed"]]


@pytest.mark.parametrize("loss", ["emptied", "restored"])
@pytest.mark.slow
def test_a_record_under_a_retired_token_is_replaced(named_servers, store, loss):
    a, b = named_servers("ab")
    backup = all_stored(store)
    rotate(a)
    a.configure(token=NEW)
    for stage in STAGES:
        rekey(a, stage, "--force")
    if loss == "emptied":
        store.empty()
        b.reconcile()
    else:
        for key in ("pki", "servers"):
            overwrite(store, backup[key], key)
    assert "is under a retired token" in a.do("health", code=1).stdout
    keys = a.shared()
    assert "replacing its records" in a.reconcile()
    assert (opened_by(store, NEW), opened_by(store, TOKEN)) == ({"pki", "servers"}, set())
    assert "new token" in b.do("health", code=1).stdout
    b.configure(token=NEW)
    b.reconcile()
    assert a.shared() == b.shared() == keys


def test_a_restored_datastore_under_a_token_that_no_server_remembers(named_servers, store):
    a, b = named_servers("ab")
    backup = all_stored(store)
    rotate(a)  # And then it dies, before b has read the new record.
    b.configure(token=NEW)
    for key in ("pki", "servers"):
        overwrite(store, backup[key], key)
    assert "run `rotate-token` again with the old token as --token-file" in b.reconcile(code=1)
    rotate(b, f"--token-file={b.write('/old', TOKEN)}")
    b.reconcile()
    b.do("health")
    assert (opened_by(store, NEW), opened_by(store, TOKEN)) == ({"pki", "servers"}, set())


def test_new_keys_are_not_written_under_the_retired_token(named_servers, store):
    (server,) = named_servers("a")
    backup = stored(store)
    rotate(server)
    overwrite(store, backup)
    assert "set cluster.token to the new token" in server.reconcile(code=1)


def test_another_cluster_under_our_retired_token_is_left_alone(named_servers, store):
    (server,) = named_servers("a")
    rotate(server)
    server.configure(token=NEW)
    store.empty()
    named_servers("x")
    before = all_stored(store)
    assert "another token" in server.reconcile(code=1) and all_stored(store) == before


def test_no_lock_is_written_where_there_is_no_cluster(named_servers, store):
    (server,) = named_servers("a", restart_command=["true"])
    store.empty()
    assert "holds no cluster" in server.do("restart", code=1).stderr
    server.do("restart", "--now")
    assert not any(all_stored(store).values())


def test_a_changed_datastore_is_not_filled_unasked(named_servers, new_store):
    (server,), other = named_servers("a"), new_store()
    server.configure(datastore=other.url)
    assert "is empty, and this server's was" in server.reconcile(code=1)
    assert not any(all_stored(other).values())
    server.reconcile("--push")
    server.do("health")


@pytest.mark.parametrize("loss", ["none", "emptied", "restored"])
@pytest.mark.slow
def test_a_removed_server_stays_removed(named_servers, store, loss):
    a, b = named_servers("ab")
    backup = all_stored(store)
    a.do("remove", "b")
    if loss == "emptied":
        store.empty()
        b.reconcile()
    for key in ("pki", "servers") if loss == "restored" else ():
        overwrite(store, backup[key], key)
    rekey(a, "trust")
    keys = b.shared()
    for command in ("reconcile", "health", "remove a", "kubeconfig --user=x", "adopt"):
        done = b.do(*command.split(), code=1)
        assert "was removed" in done.stdout + done.stderr
    assert names(a) == ["a"] and b.shared() == keys
    store.empty()
    assert "was removed" in b.reconcile(code=1)
    a.reconcile()
    b.do("adopt", "--force")
    b.reconcile()
    assert names(a) == ["a", "b"] and b.shared() == a.shared()


def test_a_restored_list_gets_back_the_servers_that_came_later(named_servers, store):
    (a,) = named_servers("a")
    backup = stored(store, "servers")
    named_servers("b")
    a.reconcile()
    overwrite(store, backup, "servers")
    assert names(a) == ["a", "b"]


def test_a_name_that_another_machine_holds_is_refused(named_servers, new_server):
    a, _ = named_servers("ab")
    twin = new_server(node_name="b", node_ip="192.0.2.11", restart_command=["true"])
    for command in ("reconcile", "health", "restart", "leave"):
        done = twin.do(command, code=1)
        assert "another machine, at 192.0.2.10, is the server b" in done.stdout + done.stderr
    a.do("remove", "b")
    twin.reconcile()
    twin.do("health")


def test_a_reinstalled_machine_keeps_its_name(named_servers):
    first, second = named_servers("aa")
    second.do("health")
    assert "another machine" in first.do("health", code=1).stdout


def test_a_backup_with_other_keys_is_not_imported(named_servers, new_store, store, tmp_path):
    (server,), (stranger,) = named_servers("a"), named_servers("x", datastore=new_store().url)
    stranger.do("export", tmp_path / "theirs")
    server.do("export", tmp_path / "old")
    rekey(server, "trust")
    store.empty()
    for name, reason in (("theirs", "of another cluster"), ("old", "from before a rekey")):
        assert reason in server.do("import", tmp_path / name, code=1).stderr
    assert not any(all_stored(store).values())


def test_no_kubeconfig_from_cas_that_are_behind(named_servers):
    a, b = named_servers("ab")
    for stage in STAGES:
        rekey(a, stage, "--force")
        assert "are behind the datastore's" in b.do("kubeconfig", "--user=x", code=1).stderr
    b.reconcile()
    b.configure(datastore="sqlite:///no/such/folder/db")
    assert "client-key-data" in b.do("kubeconfig", "--user=x", "--timeout=0.05").stdout


def test_a_stage_waits_for_a_restart_by_hand_and_then_for_the_pods(named_servers):
    (server,) = named_servers("a", profile=SMALL | {"keys": {"sa": {"algorithm": "ecdsa"}}})

    def stage(name, **options):
        return server.do("certs", "rekey", "sa", f"--stage={name}", **options).stderr

    stage("trust")
    assert "a (has yet to restart)" in stage("sign", code=1)
    server.do("restart", "--done")
    stage("sign")
    server.do("restart", "--done", days=1)
    assert "pods may still hold tokens" in stage("drop", code=1, days=1 + 59 / 1440)
    stage("drop", days=1 + 61 / 1440)


def test_an_owed_restart_is_a_problem(named_servers):
    (server,) = named_servers("a")
    server.reconcile("--mark-change", days=300)  # As the watcher runs it.
    assert "a restart is owed" in server.do("health", days=300, code=1).stdout
    for command in ("health", "status"):
        assert "certificates that expired" in server.do(command, days=370, code=1).stdout
    server.do("restart", "--done", days=370)
    server.do("health", days=370)


def test_a_server_without_its_settings_is_not_healthy(named_servers):
    (server,) = named_servers("a")
    (server / SETTINGS).unlink()
    assert "ebc_healthy 0" in server.do("health", "--format=prometheus", code=1).stdout
    assert "has no settings.cluster" in server.do("status", code=1).stdout
    shutil.rmtree(server / OURS)
    server.do("health")


def test_only_a_watcher_writes_to_show_that_it_lives(named_servers, store):
    a, b = named_servers("ab")
    before = all_stored(store)
    b.reconcile(days=1)
    assert all_stored(store) == before
    b.reconcile("--mark-change", days=1)
    rows = a.report("servers")
    assert rows[0]["last_contact"] < rows[1]["last_contact"] and rows[1]["release"]
    assert "b may be alive" in a.do("remove", "b", days=1, code=1).stderr
    a.do("remove", "b", days=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "token, step, reason",
    [(f"{TOKEN}x", "reconcile", "another token"), (TOKEN, "bootstrap", "exited with 1")],
)
def test_both_status_commands_tell_of_a_failure(named_servers, node, store, token, step, reason):
    named_servers("a", profile="kubeadm")
    cluster = f'token = "{token}", datastore = "{store.url}", node-ip = "192.0.2.11"'
    node.write(USER_DATA, f'settings.cluster = {{ {cluster}, bootstrap.init-command = ["false"] }}')
    node.ebc("boot", "--variant=metal", code=None)
    node.run("ebc-cluster", step, code=1)
    assert f"`ebc-cluster {step}` has failed" in node.ebc("status", "--wait", code=1).stdout
    assert reason in node.run("ebc-cluster", "status", code=1).stdout
    node.write(USER_DATA, f"settings.cluster = {{ {cluster.replace(token, TOKEN)} }}")
    node.ebc("rerun", "--variant=metal")
    node.run("ebc-cluster", step)
    node.ebc("status", "--wait")
