"""Each command does its main job after a real start. Most other tests run it in a warm fork."""

import tomllib

import pytest

from support.cluster import SMALL, Server
from support.node import HI, OK, REPOSITORY, USER_DATA, Node

COMMANDS = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["scripts"]


@pytest.fixture(autouse=True)
def _no_forks(node, monkeypatch):
    monkeypatch.setattr(Node, "forks", None)


def test_a_first_boot(node):
    node.write(USER_DATA, "#cloud-config\nwrite_files: [{path: /etc/hello, content: hi}]\n")
    assert "/etc/hello" in node.ebc("--variant", "metal", "plan").stdout
    node.ebc("--variant", "metal")
    node.run("ebc-apply")
    assert (node / "/etc/hello").read_text() == "hi"
    assert "20-local-user-data" in node.ebc("status").stdout


def test_a_provider_by_hand(node):
    node.write(USER_DATA, OK)
    assert node.provide("local-file") == HI


def test_a_reconcile(tmp_path, store):
    server = Server(tmp_path / "server", datastore=store.url, profile=SMALL)
    server.reconcile()
    server.verify()


def test_an_image_is_published(node):
    node.run("ebc-publish", "iso", "-", "-o", node / "disc.iso", stdin=OK.decode())
    assert b"motd" in (node / "disc.iso").read_bytes()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_mistake_ends_a_fork_as_it_ends_a_real_start(node, forks, command):
    real = node.run(command, "--no-such-flag", code=2)
    node.forks = forks
    forked = node.run(command, "--no-such-flag", code=2)
    assert (forked.stdout, forked.stderr) == (real.stdout, real.stderr)
