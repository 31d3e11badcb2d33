"""The commands on the cluster's pages work as written."""

import re
import shlex

import click
import pytest

from ebc_cluster.cli import cli
from support.cluster import OURS
from support.manual import PAGES, blocks

OWN_PAGES = [page for page in PAGES if page.parent.name == "cluster"]


def block(page, word):
    (found,) = [text for text in blocks(f"docs/cluster/{page}", "sh") if word in text]
    return found


@pytest.fixture
def server(new_server):
    made = new_server(profile="kubeadm", endpoint="127.0.0.1:1", restart_command=["true"])
    made.reconcile()
    return made


def test_every_command_line_is_understood():
    texts = [page.read_text() for page in OWN_PAGES]
    lines = [x for text in texts for x in re.findall(r"(?m)[`\n]ebc-cluster ([^`\n>]+)", text)]
    assert len(lines) > 25
    for line in lines:
        command, words = cli, shlex.split(line, comments=True)
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


@pytest.mark.slow
def test_two_folders_get_the_same_ca(node, tmp_path):
    node.run("bash", "-ec", block("certificates.md", "--root"), cwd=tmp_path)
    assert (tmp_path / "b/etc/kubernetes/admin.conf").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "page, word, printed",
    [
        ("certificates.md", "certs rotate", "green"),
        ("kubeadm.md", "adopt", "mark the cluster as ready"),
        ("operations.md", "health", "healthy"),
        ("operations.md", "rotate-token", "the records are under the new token"),
        ("operations.md", "export", "imported"),
    ],
)
def test_a_task(server, tmp_path, page, word, printed):
    if word == "adopt":
        server.write("/var/lib/etcd/member/snap/db", "")
    done = server.run("sh", "-ec", block(page, word), cwd=tmp_path)
    assert printed in done.stdout + done.stderr


@pytest.mark.slow
def test_a_colleagues_kubeconfig_is_private(server, tmp_path):
    server.run("sh", "-ec", block("operations.md", "kubeconfig"), cwd=tmp_path)
    written = tmp_path / "alice.conf"
    assert "client-key-data" in written.read_text() and written.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_a_new_key(server):
    before = server.report("status")["ca_hash"]
    for line in block("certificates.md", "rekey").splitlines():
        server.run("sh", "-ec", f"{line}\nebc-cluster restart")
    assert server.report("status")["ca_hash"] != before
    assert server.shared()["ca.crt"].count(b"BEGIN") == 1


@pytest.mark.slow
def test_an_upgrade(server):
    server.tool("kubeadm", 'echo "ran $*"')
    server.run("sh", "-ec", block("kubeadm.md", "upgrade"))
    log = (server / f"{OURS}/logs/restart.log").read_text()
    assert "ran upgrade apply" in log and "ran upgrade node --certificate-renewal=false" in log
