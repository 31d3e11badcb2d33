"""What bootstrap must not destroy, repeat for ever or run twice."""

import json
import shutil

import pytest

from ebc_cluster.host import existing, member, tokens
from ebc_cluster.reconcile import Request, reconcile
from support.cluster import OURS, TOKEN, Server
from support.node import wait_for
from support.reports import stored_report

pytestmark = pytest.mark.in_process
STATE = {"state": {"path": "/state"}}
MANIFEST = "/etc/kubernetes/manifests/etcd.yaml"
ROOT = '"$EARLY_BOOT_CONFIG_ROOT"'
LEAVE_A_SIGN = f"install -D /dev/null {ROOT}{MANIFEST}"
K3S = "/var/lib/rancher/k3s"


@pytest.mark.parametrize(
    "path, settings, is_sign",
    [
        ("/var/lib/etcd/member", {}, True),
        ("/etc/kubernetes/kubelet.conf", {"role": "worker", "token": None}, True),
        (f"{K3S}/agent/kubelet.kubeconfig", {"role": "worker", "token": None}, True),
        (f"{K3S}/server/db/state.db", {"profile": "k3s"}, True),
        ("/data/server/db/etcd", {"profile": "k3s", "pki_dir": "/data/server"}, True),
        (f"{K3S}/server/token", {"token": None, "token_file": f"{K3S}/server/token"}, False),
        ("/etc/kubernetes/manifests/kube-vip.yaml", {}, False),
        ("/etc/kubernetes/admin.conf", {}, False),
    ],
)
def test_signs_of_a_cluster(tmp_path, monkeypatch, path, settings, is_sign):
    server = Server(tmp_path / "server", **settings)
    server.write(path, "")
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(server.root))
    assert (path in (existing.foreign(member.load()) or "")) == is_sign


def test_nothing_runs_on_a_cluster_that_we_did_not_start(rig):
    server = rig.server(init="false", cluster=STATE)
    manifest = server.write(MANIFEST, "")
    assert MANIFEST in server.do("bootstrap", "--retry", code=1).stderr
    assert rig.steps() == [] and not server.pki.exists()
    # Nor when it is made by hand after an attempt that left nothing.
    manifest.unlink()
    server.do("bootstrap", code=1)
    server.write(MANIFEST, "")
    data = server.write("/state/data", "")
    assert MANIFEST in server.do("prepare").stderr
    server.do("bootstrap", "--retry", code=1)
    assert rig.steps() == ["init", "cleanup", "reboot"] and data.exists()


def test_what_our_own_attempt_left_does_not_stop_its_recovery(rig):
    server = rig.server(init=f"{LEAVE_A_SIGN}; [ -e {rig.folder}/mended ]", cluster=STATE)
    server.do("bootstrap", code=1)
    history = json.loads((server / f"{OURS}/bootstrap/history.json").read_text())
    del history["rebooted"], history["may_have_leftovers"]  # As version 0.1.0 wrote it.
    server.write(f"{OURS}/bootstrap/history.json", json.dumps(history))
    assert "wiped /state" in server.do("prepare").stderr
    (rig.folder / "mended").touch()
    server.do("bootstrap")
    assert rig.steps() == ["init", "cleanup", "reboot", "init"]


def test_bootstrap_follows_the_commands_and_a_wipe_makes_them_due_again(rig):
    server = rig.server(init="false", cluster=STATE)
    state = "/var/lib/early-boot-config"
    settings = server.settings() | {"provision": {"commands": {"a": {"run": ["true"]}}}}
    server.write(f"{state}/settings.json", json.dumps(settings))
    report = server.write(f"{state}/last-apply-commands.json", stored_report("failed"))
    assert "commands phase has not succeeded" in server.do("bootstrap", code=1).stderr
    report.write_text(stored_report("ok"))
    marker = server.write("/run/early-boot-config/reboot-pending", "")
    assert "reboot pending" in server.do("bootstrap", code=1).stderr
    assert rig.steps() == []
    marker.unlink()
    records = [server.write(f"{state}/once/{phase}/a.json", "") for phase in ("early", "commands")]
    server.do("bootstrap", code=1)
    assert "wiped /state" in server.do("prepare").stderr
    assert not any(path.exists() for path in (*records, report))
    assert (server / f"{state}/due/commands").exists()


@pytest.mark.slow
def test_a_state_that_forgets_its_mark_reboots_three_times(rig):
    server = rig.server(init="false", cluster=STATE)
    for _ in range(4):
        message = server.do("bootstrap", code=1).stderr
        shutil.rmtree(server / "/state")
    assert rig.steps().count("reboot") == 3 and "tmpfs" in message


@pytest.mark.slow
def test_a_killed_bootstraps_command_ends_before_the_next_starts(rig):
    """The first takes its time to stop, and holds the lock in a process group of its own."""
    lock, once = rig.folder / "lock", rig.folder / "once"
    slow = f'trap "sleep 1; exit" TERM; touch {once}; {rig.blocking}'
    init = f"[ -e {once} ] && exec flock -n {lock} true; timeout 60 flock {lock} sh -c '{slow}'"
    server = rig.server(init=init, claim_timeout=0.2, on_failure="stay")
    process = rig.start(server)
    wait_for(once.exists, 60)
    process.kill()
    server.do("bootstrap", "--retry")
    assert rig.steps() == ["init", "cleanup", "init"]


def test_the_examples_token_makes_no_new_cluster_but_an_old_one_goes_on(rig, monkeypatch):
    first, second = (rig.server(cluster={"token": tokens.EXAMPLE}) for _ in range(2))
    for command in ("reconcile", "bootstrap"):
        assert "no new cluster" in first.do(command, code=1).stderr
    assert rig.steps() == [] and not first.pki.exists()
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(first.root))
    with monkeypatch.context() as patch:
        patch.setattr(tokens, "EXAMPLE", TOKEN)  # Makes the cluster as version 0.1.0 did.
        reconcile(member.load(), Request())
    assert "NOT SECURE" in second.do("bootstrap").stderr


@pytest.mark.parametrize(
    "name, content",
    [
        ("address/address.json", {"address": 5}),
        ("address/address.json", {"address": "nowhere"}),
        ("bootstrap/mark.json", {}),
        ("bootstrap/history.json", {"withdrawn": ["/etc/passwd"]}),
    ],
)
def test_a_damaged_record_is_named(new_server, name, content):
    server = new_server(node_ip=None)
    server.write(f"{OURS}/{name}", json.dumps({"version": 1} | content))
    assert f"{name} is damaged" in server.do("status", code=1).stderr


def test_links_do_not_lead_out_of_the_root(rig, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    settings = {"datastore": None, "token": None, "token_file": "/token"}
    server = rig.server(join=None, cluster=settings)
    server.write(f"{outside}/token", TOKEN)
    (server / OURS).mkdir()
    for name in ("/token", *(f"{OURS}/{n}" for n in ("datastore.db", "logs", "running"))):
        (server / name).symlink_to(outside / name.rpartition("/")[2])
    server.do("bootstrap")
    assert not list(outside.iterdir()) and (server / f"{outside}/logs/init.log").exists()
