"""The cluster's samples in tests/stored must open in every later release. Never edit them."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from ebc_core import __version__
from support.cluster import OURS
from support.in_process import InProcessServer
from support.node import REPOSITORY

SAMPLES = REPOSITORY / "tests/stored/0.2.0/cluster"
NEW_SAMPLES = REPOSITORY / "tests/stored/0.3.0/cluster"
OLD_TOKEN, NEW_TOKEN = "the-old-sample-token", "the-new-sample-token"
OLD_KEY = "sha256:337eba2b50f23e837f8120197a52496e1b1511b500d065d40d8f27cafb3db6c6"
NEW_KEY = "sha256:9d9e754fe594183620466ae2c0a60329c70e46e6cf416462f6aff229b8b23c60"
EXTERNAL_KEY = "sha256:92cf4dcb7366266f1c7d60cb6b4b8c4df1c247762ed79e46414e59fb5be7d5cd"


class Sample(InProcessServer):
    """A server that has lost its CA's files, soon after the samples were made."""

    def __init__(self, root, name, samples=SAMPLES):
        super().__init__(root)
        shutil.copytree(samples / name / "root", self.root, dirs_exist_ok=True)
        self.database = self / f"{OURS}/datastore.db"
        with closing(sqlite3.connect(self.database)) as database:
            database.executescript((samples / name / "datastore.sql").read_text())
        self.cluster = self.settings()["cluster"]

    def do(self, *arguments, **options):
        return super().do(*arguments, days=(1_800_000_000 - time.time()) / 86400, **options)

    def signing_key(self):
        return self.report("status")["ca_hash"]


@pytest.fixture
def changing(tmp_path):
    """A rekey is at `trust`, a roll is stuck, and `rotate-token` was killed after one write."""
    return Sample(tmp_path / "server", "changing")


def test_a_rekey_a_roll_and_a_change_of_token_go_on(changing):
    changing.configure(token=NEW_TOKEN)
    changing.reconcile()
    assert changing.signing_key() == OLD_KEY
    assert "would clear the mark" in changing.do("forget", "--dry-run", "--force").stdout
    health = changing.do("health", code=1).stdout
    assert "dead did not come back" in health
    assert "cp (has yet to restart), dead (has yet to reconcile)" in health
    changing.do("remove", "dead")
    changing.do("restart")
    changing.do("certs", "rekey", "ca", "--stage=sign")
    assert changing.signing_key() == NEW_KEY


def test_the_refused_token_is_remembered(changing):
    changing.database.unlink()
    assert "is not refilled" in changing.reconcile(code=1)


@pytest.mark.parametrize("version", [1, 2])
def test_an_export(changing, version):
    shutil.rmtree(changing / OURS)
    changing.do("import", SAMPLES / f"export-version-{version}")
    changing.reconcile()
    assert changing.signing_key() == OLD_KEY
    assert changing.shared()["ca.crt"].count(b"BEGIN") == version
    assert "would take dead off" in changing.do("remove", "dead", "--dry-run").stdout


def test_a_server_of_the_last_release_gets_an_id_and_keeps_its_peers(changing):
    changing.configure(token=NEW_TOKEN)
    assert [row["release"] for row in changing.report("servers")] == [None, None]
    changing.reconcile()
    releases = {row["name"]: row["release"] for row in changing.report("servers")}
    assert releases == {"cp": __version__, "dead": None}


@pytest.mark.parametrize("kept", ["sync.json", "datastore.db"])
def test_the_memory_of_a_retired_token_and_a_removed_server(tmp_path, kept):
    server = Sample(tmp_path / "server", "retired", NEW_SAMPLES)
    assert "reconcile has failed: gave up" in server.do("status", code=1).stdout
    if kept == "sync.json":
        server.database.unlink()
    else:
        (server / f"{OURS}/sync.json").unlink()
        shutil.rmtree(server.pki)
    server.reconcile()
    memory = json.loads((server / f"{OURS}/sync.json").read_text())
    assert (memory["retired_tokens"], [*memory["removed"].values()]) == ([OLD_TOKEN], ["gone"])
    assert [row["name"] for row in server.report("servers")] == ["cp", "peer"]


def test_the_record_of_a_restore_on_another_server(tmp_path):
    server = Sample(tmp_path / "server", "superseded", NEW_SAMPLES)
    server.write("/var/lib/etcd/member/snap/db", "old data")
    assert "restored on another server" in server.reconcile()
    assert b"old data" in server.backups() and not (server / "/var/lib/etcd/member").exists()


def test_the_record_of_an_external_ca(tmp_path):
    server = Sample(tmp_path / "server", "external-ca")
    server.reconcile()
    assert (server.signing_key(), list(server.shared())) == (EXTERNAL_KEY, ["ca.crt"])


def test_the_memory_of_a_kubeconfigs_server_keeps_an_edit(tmp_path):
    server = Sample(tmp_path / "server", "edited-kubeconfig")
    server.reconcile()
    server.do("certs", "rotate")
    assert "https://edited.example.test:6443" in (server.pki / "admin.conf").read_text()
