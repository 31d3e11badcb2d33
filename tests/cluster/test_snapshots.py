"""A snapshot's file, and what `etcd restore` refuses. tests/system has it with a real etcd."""

import hashlib
import io
import random
import shutil

import pytest

from ebc_cluster.snapshots import file
from ebc_cluster.sync.record import Record
from ebc_core.runtime.errors import Failure
from ebc_core.schema.base import convert
from ebc_core.sections.cluster import Cluster
from support.cluster import OURS, TOKEN
from support.node import REPOSITORY

pytestmark = pytest.mark.in_process

SAMPLES = REPOSITORY / "tests/stored/0.3.0/etcd"
DATABASE = random.Random(1).randbytes(1000) * 2500


@pytest.fixture(scope="module")
def parts():
    """The title, the header, three chunks and the end."""
    header = file.Header("id", "now", "a", "3.6.5", Record("c", 1, {}), {}, bytes(32))
    return list(file.encode(header, TOKEN, [DATABASE[:7], DATABASE[7:]]))


def read(parts, token=TOKEN):
    return b"".join(file.Reader(io.BytesIO(b"".join(parts)), "it", token).database())


def test_the_database_comes_back_and_only_with_the_token(parts):
    assert (len(parts), read(parts)) == (6, DATABASE)
    assert DATABASE[:16] not in b"".join(parts)
    with pytest.raises(Failure, match="another token"):
        read(parts, "another-token-of-some-length")


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda p: [], "not a snapshot"),
        (lambda p: p[1:], "not a snapshot"),
        (lambda p: [p[0].replace(b"1", b"2"), *p[1:]], "newer format"),
        (lambda p: [each.replace(b"\n", b"\r\n") for each in p], "copied as text"),
        (lambda p: [p[0], p[1][:50]], "damaged"),
        (lambda p: p[:2], "cut short"),
        (lambda p: p[:5], "cut short"),
        (lambda p: [*p[:5], p[5][:-1]], "cut short"),
        (lambda p: [*p[:4], p[5]], "damaged"),
        (lambda p: [*p[:2], p[3], p[2], *p[4:]], "damaged"),
        (lambda p: [*p[:3], p[3][:-1] + bytes([p[3][-1] ^ 1]), *p[4:]], "damaged"),
        (lambda p: [*p[:2], b"\xff" * 99], "damaged"),
        (lambda p: [*p, b"\0"], "damaged"),
    ],
)
def test_a_changed_file_is_refused(parts, change, message):
    with pytest.raises(Failure, match=message):
        read(change(parts))


def test_the_stored_snapshot_opens():
    with open(SAMPLES / "version-1.snapshot", "rb") as stored:
        reader = file.Reader(stored, "it", TOKEN)
        database = b"".join(reader.database())
    assert hashlib.sha256(database[:-32]).digest() == database[-32:]
    assert b"before" in database and "ca" in reader.header.pki.entries
    assert (reader.header.server, reader.header.etcd_version) == ("cp-0", "3.4.23")


def test_the_stored_journal_lets_its_restore_go_on(new_server):
    server = new_server(profile="kubeadm")
    shutil.copy(SAMPLES / "restore.json", server.write(f"{OURS}/restore.json", ""))
    plan = server.do("etcd", "restore", "--dry-run", SAMPLES / "version-1.snapshot").stdout
    assert "would move etcd's data to /var/lib/early-boot-config/cluster/backups/etcd-20" in plan


@pytest.mark.parametrize(
    "manifest, tool, cut, message",
    [
        ("--name=a", True, 1, "damaged or cut short"),
        (None, True, 0, "this server has no /etc/kubernetes/manifests/etcd.yaml"),
        ("--name=a --wal-dir=/wal", True, 0, "does not support"),
        ("--name=a", False, 0, "needs etcdutl"),
        ("image: registry.k8s.io/etcd:3.3.9-0", True, 0, "this server has only 3.3"),
        ("--name=a --initial-advertise-peer-urls=https://a", True, 0, "cannot restore the snap"),
    ],
)
def test_a_restore_that_cannot_work_changes_nothing(new_server, manifest, tool, cut, message):
    server, whole = new_server(profile="kubeadm"), (SAMPLES / "version-1.snapshot").read_bytes()
    snapshot = server.write("/snapshot", whole[: len(whole) - cut])
    server.write("/var/lib/etcd/member/snap/db", "old")
    if manifest:
        server.write("/etc/kubernetes/manifests/etcd.yaml", manifest)
    for name in ("etcdutl", "etcdctl"):
        server.tool(name, "echo --initial-cluster-token; false" if tool else "false")
    before = server.everything()
    assert message in server.do("etcd", "restore", snapshot, code=1).stderr
    assert server.everything() == before


def test_a_server_that_has_left_takes_no_snapshot_and_reports_no_failure(new_server):
    server = new_server(profile="kubeadm", snapshots={"path": "/snapshots"})
    server.reconcile()
    server.do("etcd", "snapshot", code=1)
    assert "snapshot has failed" in server.do("status", code=1).stdout
    server.do("leave", "--force")
    assert "has left its cluster" in server.do("etcd", "snapshot", code=1).stderr
    server.do("status")


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"snapshots": {"path": "/var/lib/etcd/copies"}}, "get erased"),
        ({"snapshots": {"path": "/s//a"}, "state": {"path": "/s/"}}, "get erased"),
        ({"snapshots": {"path": "/a", "keep": 0}}, "from 1"),
        ({"snapshots": {"path": "/a"}, "profile": "k3s"}, "with the kubeadm profile"),
    ],
)
def test_mistakes_in_the_settings_are_refused(settings, message):
    with pytest.raises(Failure, match=message):
        convert({"token": TOKEN} | settings, Cluster, ("cluster",))
