"""What a release stored must open, whole, in every later one. Never edit the samples."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.cluster import OURS, Server
from support.node import SETTINGS
from support.watching import Watching

SAMPLE = Path(__file__).parent / "stored/0.1.0"
CA_HASH = "sha256:40d04b1ce6aac95c4860febb4852a8e361af25ee75c6ce09ba925fdb49a9700e"


@pytest.fixture
def old(tmp_path):
    """A server that failed once, was wiped, and finished. Its PKI folder has been lost."""
    server = Server(tmp_path / "old")
    shutil.copytree(SAMPLE / "root", server.root, dirs_exist_ok=True)
    with closing(sqlite3.connect(server / f"{OURS}/datastore.db")) as database:
        database.executescript((SAMPLE / "datastore.sql").read_text())
    server.cluster = server.settings()["cluster"]
    return server


def test_the_settings_the_reports_and_the_journal(old):
    status = json.loads(old.ebc("status", "--format=json").stdout)
    assert (status["gather"]["outcome"], status["apply"]["outcome"]) == ("ok", "ok")
    assert len(status["gather"]["providers"]) == 3
    explained = old.ebc("show", "motd", "--delivered", "--explain").stdout
    assert 'overrides 10-local-defaults: "default"' in explained
    old.write(SETTINGS, (old / SETTINGS).read_text().replace('"first"', '"second"'))
    old.run("ebc-apply")
    assert (old / "/etc/app.conf").read_text() == "second"
    assert (old / "/etc/hosts").read_text().count("192.0.2.10") == 1


def test_the_cluster_records(old):
    before = old.report("status")
    assert (before["phase"], before["address"]) == ("finished", "192.0.2.10")
    assert "init-command exited with 1" in before["failures"][0]["reason"]
    old.configure(node_ip="192.0.2.11")
    with Watching(old) as watch:
        assert watch.restarts(1)[0][1:] == ["192.0.2.10", "192.0.2.11"]
    after = old.report("status")
    assert (after["ca_hash"], after["cluster"]) == (CA_HASH, "3798d1263600e0a68e9bb17ce4b7419d")
    assert old.do("token", "--join").stdout.strip() == "vaow6n.almy3cznnt7xzwmm"
    assert "still has the servers cp" in old.do("forget", code=1).stderr
    assert "a new server inits" in old.do("forget", "--force").stderr


def test_the_state_mark_alone(old):
    shutil.rmtree(old / f"{OURS}/bootstrap")
    assert "has finished" in old.do("bootstrap").stderr
