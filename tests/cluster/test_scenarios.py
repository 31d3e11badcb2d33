"""What must hold on every datastore. The system tests run this file on the real servers too."""

import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from ebc_cluster.pki import pem
from support.cluster import SHARED, TOKEN, backend, openssl
from support.datastores import k3s_row, overwrite, stored
from support.kills import killed_runs

pytestmark = pytest.mark.in_process
ELEVEN_YEARS = 4018
EC = "-newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes"


def own_ca(server, key=EC, name="own"):
    openssl(server.pki, f"req -x509 {key} -keyout ca.key -out ca.crt -subj /CN={name} -days 3650")


def renew_by_hand(server, days=10000):
    openssl(server.pki, "x509 -x509toreq -in ca.crt -signkey ca.key -out ../ca.csr")
    openssl(server.pki, f"x509 -req -days {days} -in ../ca.csr -signkey ca.key -out ca.crt")


def test_swap_succeeds_only_on_the_current_value_and_k3s_rows_are_read(store):
    one = backend(store.url)
    large = os.urandom(300_000)
    assert (one.get("k"), one.k3s_rows()) == (None, {})
    assert not one.swap("k", b"old", b"new")
    assert one.swap("k", None, b"\0\xff'a")
    assert not one.swap("k", None, b"second")
    assert not one.swap("k", b"\0\xff'A", b"second")
    assert one.swap("k", b"\0\xff'a", large)
    assert (one.get("k"), one.get("k2")) == (large, None)
    for old in (None, stored(store, "k")):
        key = "k" if old else "race"
        with ThreadPoolExecutor(8) as pool:
            won = list(
                pool.map(lambda n, key=key, old=old: one.swap(key, old, b"%d" % n), range(8))
            )
        assert won.count(True) == 1
        assert one.get(key) == b"%d" % won.index(True)
    for name, value in (("a", b"1"), ("a", b"2"), ("b", b"3"), ("b", None), ("lock", b"")):
        store.put_k3s(f"/bootstrap/{name}", value)
    store.put_k3s("/registry/x", b"4")
    assert one.k3s_rows() == {"/bootstrap/a": b"2", "/bootstrap/lock": b""}


def test_deleted_files_come_back(new_server):
    server = new_server(profile="kubeadm")
    server.reconcile()
    shared = server.shared()
    assert set(shared) == set(SHARED)
    server.delete_pki()
    assert "pull /etc/kubernetes/pki/etcd/ca.crt: etcd/ca.key is missing" in server.reconcile()
    (server.pki / "sa.pub").unlink()
    server.reconcile()
    assert (server.shared(), server.zones()) == (shared, {"green"})
    server.verify("etcd/peer", "etcd/ca")


@pytest.mark.parametrize("kind", ["rsa", "ec", "intermediate"])
@pytest.mark.slow
def test_an_operators_own_cas_are_kept_and_shared(new_server, kind):
    a, b = new_server(), new_server()
    own_ca(a, "-newkey rsa:2048 -nodes" if kind == "rsa" else EC)
    if kind == "intermediate":
        root = (a.pki / "ca.crt").read_text()
        signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:TRUE -days 3650"
        openssl(a.pki, f"req -x509 {EC} -keyout sub.key -out sub.crt -subj /CN=sub {signed}")
        (a.pki / "ca.crt").write_text((a.pki / "sub.crt").read_text() + root)
        (a.pki / "sub.key").rename(a.pki / "ca.key")
    own = a.shared()
    for server in (a, b):
        server.reconcile()
        assert server.shared() == own
        server.verify()
    if kind == "intermediate":
        assert "only the CA that signed it can renew it" in a.reconcile(days=3400)
        assert "signed by another CA" in a.do("certs", "rotate", "ca", code=1).stderr
        assert a.shared() == own


@pytest.mark.slow
@pytest.mark.in_process(False)
def test_twenty_servers_starting_at_once_agree_on_one_ca(new_server):
    servers = [new_server() for _ in range(20)]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda server: server.reconcile(), servers))
    for server in servers:
        assert server.shared() == servers[0].shared()
        server.verify()


def test_a_server_moved_to_another_datastore_takes_its_cas(new_server, new_store, store):
    a, b = new_server(), new_server(datastore=new_store().url)
    a.reconcile()
    b.reconcile()
    theirs, old = a.shared(), b.shared()
    b.configure(datastore=store.url)
    assert "ca did not sign it" in b.reconcile()
    a.reconcile()
    assert a.shared() == b.shared() == theirs
    assert set(old.values()) <= set(b.backups())
    b.verify()


def test_a_ca_renewed_by_hand_reaches_every_server(pair):
    a, b = pair
    old, leaf = (a.pki / "ca.crt").read_bytes(), b.certificate("apiserver")
    renew_by_hand(a)
    renewed = a.shared()
    assert "push /etc/kubernetes/pki/ca.crt: it was changed on disk" in a.reconcile()
    assert "version 1" in b.reconcile()
    assert a.shared() == b.shared() == renewed
    assert b.certificate("apiserver") != leaf
    for server in pair:
        (server.pki / "ca.crt").write_bytes(old)
        assert "an older one" in server.reconcile()
        assert server.shared() == renewed
        server.verify()


def test_an_expired_ca_is_renewed_and_survives_the_clock_going_back(pair):
    a, b = pair
    old = a.certificate("ca")
    assert "renew /etc/kubernetes/pki/ca.crt: it has expired" in a.reconcile(days=ELEVEN_YEARS)
    assert "pull" in b.reconcile(days=ELEVEN_YEARS + 1)
    shared, new = a.shared(), a.certificate("ca")
    assert pem.key_id(new.public_key()) == pem.key_id(old.public_key())
    assert pem.validity(new)[0] == pem.validity(old)[0]
    for server in pair:
        assert server.zones(ELEVEN_YEARS + 2) == {"green"}
        assert "not valid yet" in server.reconcile()
        assert server.shared() == shared
        server.verify()


@pytest.mark.parametrize("form", ["old", "new"])
@pytest.mark.slow
def test_a_k3s_record_is_migrated(new_server, new_store, store, form):
    source = new_server(profile="k3s", datastore=new_store().url)
    source.reconcile()
    folder = "/var/lib/rancher/k3s/server"
    source.write(f"{folder}/cred/passwd", "pw,server,server,k3s:server\n")
    names = {"ServiceKey": "tls/service.key", "PasswdFile": "cred/passwd"}
    for field, name in (("ServerCA", "server-ca"), ("ETCDPeerCA", "etcd/peer-ca")):
        names |= {field: f"tls/{name}.crt", f"{field}Key": f"tls/{name}.key"}
    contents = {name: (source / f"{folder}/{name}").read_bytes() for name in names.values()}
    fields = {f: base64.b64encode(contents[name]).decode() for f, name in names.items()}
    if form == "new":
        stamp = "2021-06-01T02:00:00.123456789+02:00"
        fields = {field: {"Timestamp": stamp, "Content": text} for field, text in fields.items()}
    row = k3s_row(TOKEN, fields | {"ClientKubeletKey": None})
    store.put_k3s(*row)
    theirs = store.k3s_state()

    def on_disk(server):
        found = (path for path in (server / folder).rglob("*") if path.is_file())
        return {
            str(p.relative_to(server / folder)): (p.read_bytes(), p.stat().st_mtime_ns)
            for p in found
        }

    mtime = 1622505600_123456789 if form == "new" else 0
    expected = {name: (data, mtime) for name, data in contents.items()}
    server = new_server(profile="k3s", token=f"K10{'a' * 64}::server:{TOKEN}")
    server.reconcile()
    assert on_disk(server) == expected
    server.write(f"{folder}/cred/passwd", "newer on disk")
    assert "only k3s can renew it" in server.reconcile(days=ELEVEN_YEARS)
    assert "k3s's own record" in server.reconcile("--push", code=1)
    assert (on_disk(server), store.k3s_state()) == (expected, theirs)

    store.put_k3s(row[0], None)
    late = new_server(profile="k3s")
    late.reconcile()
    assert expected.items() <= on_disk(late).items()


def test_a_datastore_that_lost_its_record_is_filled_again(pair, new_server, store):
    a, b = pair
    backup, first = stored(store), a.report("status")["generation"]
    a.do("certs", "rotate", "ca")
    shared = a.shared()
    overwrite(store, backup)
    assert "gone back to an older copy" in a.reconcile()
    assert a.report("status")["generation"] == first + 2
    store.empty()
    b.reconcile()  # It has not heard of the renewal, and must not undo it.
    for server in (a, b, new_server()):
        server.reconcile()
        assert server.shared() == shared


@pytest.mark.parametrize("situation", ["first", "moved", "renewal"])
@pytest.mark.long
def test_a_kill_at_any_write_loses_no_key(new_server, new_store, store, situation):
    founder = new_server()
    founder.reconcile()

    def prepared(_):
        server = new_server(datastore=new_store().url)
        if situation != "first":
            server.reconcile()
        server.had = server.shared()
        if situation == "moved":
            server.configure(datastore=store.url)
        return server

    command = ("certs", "rotate", "ca") if situation == "renewal" else ("reconcile",)
    step = 1 if store.url.startswith("sqlite") else 5  # The order of writes is the same on all.
    for server in killed_runs(prepared, "ebc-cluster", *command, step=step):
        kept = server.shared().get("ca.key")
        server.reconcile()
        server.verify()
        other = new_server(datastore=server.cluster["datastore"])
        other.reconcile()
        assert other.shared() == server.shared()
        if situation == "moved":
            assert server.shared() == founder.shared()
            assert server.had["ca.key"] in server.backups()
        else:
            assert kept in (None, server.shared()["ca.key"])


@pytest.mark.parametrize("fault", ["another token", "damaged", "damaged text", "newer format"])
def test_a_record_that_cannot_be_opened_changes_nothing(new_server, store, fault):
    server = new_server()
    server.reconcile()
    record = json.loads(stored(store))
    assert b"BEGIN" not in base64.b64decode(record["ciphertext"])
    if fault == "another token":
        server.configure(token=f"{TOKEN}x")
    else:
        changes = {"damaged": {"nonce": "A" * 16}, "newer format": {"version": 3}}.get(fault)
        overwrite(store, json.dumps(record | changes).encode() if changes else b"\xff")
    (server.pki / "apiserver.crt").unlink()
    before = server.everything(), stored(store)
    assert fault.removesuffix(" text") in server.reconcile(code=1)
    if fault == "another token":  # So that it never refills an emptied datastore.
        (server / "/var/lib/early-boot-config/cluster/refused-token.json").unlink()
    assert (server.everything(), stored(store)) == before
