"""The decision table, on SQLite."""

import os
import shutil

import pytest

from cluster.test_scenarios import own_ca, renew_by_hand
from ebc_cluster.datastore.envelope import StoredValue
from ebc_cluster.sync.record import KEY, File, Record
from ebc_core.runtime.errors import Failure
from support.cluster import OURS, TOKEN, backend, flip_a_bit, openssl
from support.datastores import k3s_row, stored
from support.node import USER_DATA
from support.servers import HANG, free_port

pytestmark = pytest.mark.in_process


def test_from_user_data_to_a_pki_with_the_default_datastore(node):
    assert "nothing to do" in node.run("ebc-cluster", "reconcile").stderr
    token = node.run("ebc-cluster", "token").stdout
    assert token != node.run("ebc-cluster", "token").stdout
    node.write("/etc/token", f"\ufeff{token.strip()}\r\n")
    node.write("/etc/hostname", "CP-1\n")
    node.write(
        USER_DATA, 'settings.cluster = { token-file = "/etc/token", node-ip = "2001:db8::1" }'
    )
    node.ebc("--variant", "metal")
    node.run("ebc-cluster", "reconcile", umask=0)
    assert (
        'server: "https://[2001:db8::1]:6443"' in (node / "/etc/kubernetes/admin.conf").read_text()
    )
    for path in [*(node / "/etc/kubernetes").rglob("*.*"), *(node / OURS).rglob("*.*")]:
        assert path.stat().st_mode & 0o777 == (0o644 if path.suffix in (".crt", ".pub") else 0o600)
    assert not (node / "/etc/kubernetes/kubelet.conf").exists()
    listed = node.run("ebc-cluster", "certs", "list").stdout.splitlines()
    assert len(listed) == 15 and all(line.endswith("green") for line in listed[1:])


def test_an_idle_run_and_a_dry_run_write_nothing(new_server, store, tmp_path):
    server = new_server(profile="kubeadm")
    before = server.everything()
    plan = server.do("reconcile", "--dry-run").stdout
    assert "create  /etc/kubernetes/pki/ca.key" in plan and "admin.conf" in plan
    assert server.everything() == before and not list(tmp_path.glob("*.db"))
    server.reconcile()
    before = server.everything(), stored(store)
    assert server.report("reconcile")["steps"] == []
    assert (server.everything(), stored(store)) == before


@pytest.mark.parametrize(
    "name, damage, reason",
    [
        ("ca.crt", lambda data: data[:-40], "ca.crt is cut short"),
        ("ca.crt", lambda data: data + data[:99], "ca.crt is cut short"),
        ("ca.crt", lambda data: data[:40] + data[104:], "ca.crt is damaged"),
        ("ca.crt", lambda data: data + data[:8], "ca.crt is cut short"),
        ("ca.crt", lambda data: data.strip() + data, "no line break between two PEM blocks"),
        ("ca.crt", flip_a_bit, "ca.crt is damaged: its signature does not verify"),
        ("ca.crt", lambda data: data + flip_a_bit(data), "the signature of certificate 2"),
        ("ca.key", lambda data: data.replace(b"EC PR", b"ED25519 PR"), "label ED25519 PRIVATE KEY"),
        ("ca.key", lambda data: b"", "ca.key is empty"),
        ("ca.key", lambda data: bytes(len(data)), "holds no private key"),
        ("notes", lambda data: data[:4], "cut short"),
    ],
)
@pytest.mark.slow
def test_damage_never_reaches_the_cluster(new_server, store, name, damage, reason):
    server = new_server()
    server.write("/etc/kubernetes/pki/notes", "one\ntwo\n")
    server.reconcile()
    record, good = stored(store), (server.pki / name).read_bytes()
    (server.pki / name).write_bytes(damage(good))
    assert reason in server.reconcile()
    assert ((server.pki / name).read_bytes(), stored(store)) == (good, record)
    assert damage(good) in server.backups()


def test_a_key_that_does_not_match_is_replaced_even_with_push(pair):
    a, b = pair
    openssl(a.pki, "ecparam -genkey -name prime256v1 -out ca.key")
    assert "ca.crt does not match ca.key" in a.reconcile("--push")
    assert a.shared() == b.shared()


def test_a_changed_key_needs_push(pair, store):
    a, b = pair
    old, record = a.shared(), stored(store)
    own_ca(a)
    new = a.shared()
    assert "ca.key is not the cluster's key" in a.reconcile(code=1)
    assert (a.shared(), stored(store)) == (new, record)
    a.reconcile("--push")
    assert set(old.values()) <= set(a.backups())
    b.reconcile()
    b.verify()
    for name, data in old.items():
        (b.pki / name).write_bytes(data)
    assert "an older one" in b.reconcile()
    assert b.shared() == new


@pytest.mark.parametrize("flag", ["--pull", "--push"])
@pytest.mark.slow
def test_another_clusters_cas_in_the_same_datastore(pair, new_server, store, flag):
    a, b = pair
    store.empty()
    stranger = new_server()
    stranger.reconcile()
    before = a.everything()
    assert "another cluster's CAs" in a.reconcile(code=1)
    assert a.everything() == before
    a.reconcile(flag)
    winner = stranger if flag == "--pull" else b
    winner.reconcile()
    assert a.shared() == winner.shared()


@pytest.mark.parametrize("age, winner", [(-100, "from a"), (100, "from b")])
def test_timestamps_settle_only_a_change_on_both_sides(pair, age, winner):
    a, b = pair
    a.write("/etc/kubernetes/pki/notes", "first")
    for server in pair:
        server.reconcile()
    path = a.write("/etc/kubernetes/pki/notes", "from a")
    os.utime(path, (1000, 1000))
    a.reconcile()
    os.utime(b.write("/etc/kubernetes/pki/notes", "from b"), (1000 + age, 1000 + age))
    assert "both sides changed" in b.reconcile()
    a.reconcile()
    assert path.read_text() == (b.pki / "notes").read_text() == winner


def test_lost_cas_are_not_replaced_in_silence(new_server, store):
    server = new_server()
    server.reconcile()
    store.empty()
    server.delete_pki()
    assert "the datastore has no copy" in server.reconcile(code=1)
    assert "nothing to pull" in server.reconcile("--pull", code=1)
    server.reconcile("--push")
    server.verify()


def test_half_of_a_first_ca(new_server):
    server = new_server()
    own_ca(server)
    key = (server.pki / "ca.key").rename(server.pki / "aside").read_bytes()
    assert "ca.key is missing" in server.reconcile(code=1)
    (server.pki / "aside").rename(server.pki / "ca.key")
    (server.pki / "ca.crt").unlink()
    server.reconcile()
    assert server.shared()["ca.key"] == key


@pytest.mark.parametrize(
    "url",
    [
        "postgres://u:CANARY@/#@127.0.0.1:PORT/db",
        "mysql://u:CANARY@127.0.0.1:PORT/db",
        "u:CANARY@tcp(127.0.0.1:PORT)/db",
        "http://127.0.0.1:PORT,HANGING",
        "sqlite:///no/such/folder/db",
    ],
)
@pytest.mark.slow
def test_an_unreachable_datastore(new_server, serve, url):
    url = url.replace("PORT", str(free_port())).replace("HANGING", serve(lambda _: HANG).url)
    server = new_server()
    server.reconcile()
    server.configure(datastore=url, node_ip="192.0.2.11")
    assert "going on with the CAs on disk" in server.reconcile("--timeout=0.3")
    assert server.names() == {"192.0.2.11"}
    server.delete_pki()
    assert "gave up on the datastore" in server.reconcile("--timeout=0.3", code=1)
    assert not server.pki.exists()


@pytest.mark.parametrize(
    "url, message",
    [
        ("postgres://u:CANARY@a..b/db", "not valid"),
        ("postgres://u:CANARY@127.0.0.1:1/%ff", "not a valid"),
        ("postgres://127.0.0.1:1/db?password=x@CANARY", "%40"),
        ("mysql://u:CANARY@a..b/db", "not valid"),
        ("mysql://u:CANARY@127.0.0.1:65537/db", "over 65535"),
    ],
)
def test_a_mistyped_datastore(url, message):
    with pytest.raises(Failure, match=message) as caught:
        backend(url).get("pki")
    assert "CANARY" not in str(caught.value)


def test_another_server_is_not_an_empty_etcd(new_server, serve):
    server = new_server(datastore=serve(lambda _: (200, "{}")).url)
    assert "not an answer of etcd" in server.reconcile(code=1)


@pytest.mark.parametrize(
    "row, message",
    [
        (k3s_row("another", {}), "under another token"),
        ((k3s_row(TOKEN, {})[0], b""), "still making its CAs"),
        ((k3s_row(TOKEN, {})[0], b"salt:AAAA"), "damaged"),
    ],
)
def test_a_k3s_record_that_cannot_be_read_leads_to_no_cas(new_server, store, row, message):
    store.put_k3s(*row)
    server = new_server(profile="k3s")
    assert message in server.reconcile("--timeout=0.5", code=1)
    assert not (server / "/var/lib/rancher").exists()


def test_a_lost_memory_is_a_first_run(pair):
    a, b = pair
    renew_by_hand(a)
    shutil.rmtree(a / OURS)
    for server in pair:
        server.reconcile()
    assert b.report("certs", "list")[0]["days_left"] > 9990


def store_in_ca(server, path, timestamp):
    slot = StoredValue(backend(server.cluster["datastore"]), KEY, TOKEN, Record)
    record = slot.read()
    files = record.entries["ca"].files
    files[path] = File(files[path].content if path in files else b"a", timestamp)
    assert slot.swap(record)


@pytest.mark.parametrize("path", ["../a", "a\0"])
def test_a_record_writes_only_the_profiles_files(new_server, path):
    first, second = new_server(), new_server()
    first.reconcile()
    store_in_ca(first, path, 1)
    second.reconcile()
    second.reconcile("--push")
    assert second.shared() == first.shared()
    assert not list(second.root.rglob("a"))


def test_a_timestamp_that_no_file_can_have(new_server):
    first, second = new_server(), new_server()
    first.reconcile()
    store_in_ca(first, "ca.crt", 10**30)
    second.reconcile()
    assert second.shared() == first.shared()


def test_a_token_from_a_closed_stdin(node):
    done = node.run("sh", "-c", "ebc-cluster token --join --token-file - <&-", code=1)
    assert "stdin is closed" in done.stderr
