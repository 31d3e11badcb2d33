"""Init, join, the operator's call, and recovery."""

import json
import re
import socket
import ssl

import pytest

from support.cluster import OURS, TOKEN
from support.kills import killed_runs
from support.node import MARKER, wait_for
from support.servers import free_port

pytestmark = pytest.mark.in_process
STATE = {"state": {"path": "/state"}}
MARK = "/state/.early-boot-config-state.json"
DIRTY = (
    'mkdir -p "$EARLY_BOOT_CONFIG_ROOT/state/etcd"; touch "$EARLY_BOOT_CONFIG_ROOT/state/etcd/data"'
)


def phase(server):
    return server.report("status", code=None)["phase"]


def is_dirty(server):
    return (server / "/state/etcd").exists()


def test_placeholders_and_private_output(rig):
    words = [
        "{endpoint}",
        "{node-ip}",
        "x{node-name}",
        "{ca-hash}",
        "{join-token}",
        "{other}; $(id)",
    ]
    server = rig.server(init_command=["printf", "%s\\n", *words])
    assert "sha256" not in server.do("bootstrap", "--log-level=trace").stderr
    log = server / f"{OURS}/logs/init.log"
    join_token = server.do("token", "--join").stdout.strip()
    assert re.fullmatch(r"[a-z0-9]{6}\.[a-z0-9]{16}", join_token)
    expected = [
        "127.0.0.1:1",
        "192.0.2.10",
        "xcp",
        server.report("status")["ca_hash"],
        join_token,
    ]
    assert log.read_text().splitlines()[1:] == [*expected, "{other}; $(id)"]
    assert log.stat().st_mode & 0o777 == 0o600
    assert "has finished" in server.do("bootstrap").stderr


def test_forget_allows_a_rebuild(rig):
    first, second = rig.server(), rig.server(join=None)
    first.do("bootstrap")
    assert "ebc-cluster forget" in second.do("bootstrap", code=1).stderr
    first.do("forget", "--force")
    assert "was removed" in first.reconcile(code=1)
    second.do("bootstrap")
    assert rig.steps() == ["init", "init"]


def test_a_worker_waits_for_the_endpoint_and_never_inits(rig, serve):
    port = free_port()
    settings = {"role": "worker", "token": None, "datastore": None, "endpoint": f"127.0.0.1:{port}"}
    worker = rig.server(cluster=settings)
    process = rig.start(worker)
    rig.wait_for_note(worker, "waiting for the endpoint")
    serve(lambda _: (200, ""), ("127.0.0.1", port))
    assert process.wait(60) == 0
    worker.do("reconcile")
    assert rig.steps() == ["join"] and not worker.pki.exists()


@pytest.mark.slow
def test_errors_before_the_work_are_retried(rig, tmp_path):
    later = tmp_path / "later"
    server = rig.server(
        init_command=[str(later / "init")], cluster={"datastore": f"sqlite://{later}/db"} | STATE
    )
    server.env["EARLY_BOOT_CONFIG_TIMEOUT"] = "0.3"
    process = rig.start(server)
    rig.wait_for_note(server, "gave up on the datastore")
    later.mkdir()
    rig.wait_for_note(server, "is not installed")
    (later / "init").symlink_to("/bin/true")
    assert process.wait(60) == 0


@pytest.mark.slow
def test_a_good_init_waits_for_the_datastore_across_a_reboot(rig, tmp_path):
    (tmp_path / "up").mkdir()
    settings = {"datastore": f"sqlite://{tmp_path}/up/db"} | STATE
    server = rig.server(init=f"{DIRTY}; mv {tmp_path}/up {tmp_path}/down", cluster=settings)
    server.env["EARLY_BOOT_CONFIG_TIMEOUT"] = "0.5"
    process = rig.start(server)
    wait_for(lambda: phase(server) == "initialised")
    process.kill()
    server.do("prepare")
    (tmp_path / "down").rename(tmp_path / "up")
    server.do("bootstrap")
    rig.server(cluster=settings).do("bootstrap")
    assert rig.steps() == ["init", "join"] and is_dirty(server)


@pytest.mark.slow
def test_a_join_is_tried_three_times(rig):
    rig.server().do("bootstrap")
    pki = '"$EARLY_BOOT_CONFIG_ROOT/etc/kubernetes/pki"'
    lucky = rig.server(join=f"rm -r {pki}; [ $(grep -c join {rig.folder}/steps) = 3 ]")
    lucky.do("bootstrap")
    assert rig.steps() == ["init", "join", "cleanup", "join", "cleanup", "join"]


def test_a_failure_wipes_and_the_next_boot_is_a_first_boot(rig):
    server = rig.server(init=f"{DIRTY}; [ -e {rig.folder}/mended ]", cluster=STATE)
    server.write(MARKER, "")
    assert "init-command exited with 1" in server.do("bootstrap", code=1).stderr
    assert rig.steps() == ["init", "cleanup", "reboot"]
    assert is_dirty(server) and not (server / MARKER).exists()
    assert "the next boot wipes" in server.do("status", code=1).stdout
    server.write(MARKER, "")
    server.do("prepare")
    assert not is_dirty(server) and server.report("status")["wipes"] == 1
    (rig.folder / "mended").touch()
    server.do("bootstrap")
    server.do("prepare")
    status = server.report("status")
    assert (status["phase"], status["wipes"], len(status["failures"])) == ("finished", 0, 1)
    assert is_dirty(server) and (server / MARKER).exists()


@pytest.mark.slow
def test_after_three_wipes_it_stays_up(rig):
    server = rig.server(init=f"{DIRTY}; [ -e {rig.folder}/mended ]", cluster=STATE)
    for _ in range(4):
        server.write(MARKER, "")
        server.do("prepare")
        message = server.do("bootstrap", code=1).stderr
    assert "wiped 3 times in a row" in message
    server.do("prepare")
    assert rig.steps().count("reboot") == 3 and is_dirty(server)
    (rig.folder / "mended").touch()
    server.do("bootstrap", "--retry")
    assert phase(server) == "finished" and (server / MARKER).exists()


@pytest.mark.slow
def test_with_stay_nothing_is_wiped(rig):
    server = rig.server(
        init=f"{DIRTY}; sleep 60", on_failure="stay", cluster=STATE | {"command_timeout": 1}
    )
    assert "timed out after 1 s" in server.do("bootstrap", code=1).stderr
    server.do("prepare")
    server.do("bootstrap", code=1)
    assert rig.steps() == ["init"] and is_dirty(server)


def test_under_a_root_there_is_no_default_reboot(rig):
    server = rig.server(init="false", cluster=STATE)
    del server.cluster["bootstrap"]["reboot-command"]
    server.configure()
    server.tool("systemctl", f"echo systemctl >>{rig.folder}/steps")
    assert "no reboot" in server.do("bootstrap", code=1).stderr
    assert rig.steps() == ["init", "cleanup"]


@pytest.mark.parametrize("case", ["foreign", "unreadable", "another node's", "finished", "symlink"])
@pytest.mark.slow
def test_what_prepare_never_erases(rig, tmp_path, case):
    server = rig.server(init=DIRTY + ("" if case == "finished" else "; false"), cluster=STATE)
    server.do("bootstrap", code=None)
    mark = json.loads((server / MARK).read_text())
    if case == "foreign":
        (server / MARK).unlink()
    elif case == "symlink":
        (server / "/state").rename(tmp_path / "elsewhere")
        (server / "/state").symlink_to(tmp_path / "elsewhere")
    else:
        change = {"unreadable": {"phase": "?"}, "another node's": {"attempt": "x"}}.get(case)
        server.write(MARK, json.dumps(mark | (change or {"phase": "failed"})))
    server.do("prepare", code=0 if case in ("another node's", "finished") else 1)
    assert (server / "/state/etcd/data").exists()


def test_a_wipe_follows_no_link(rig):
    server = rig.server(init="false", cluster=STATE)
    server.do("bootstrap", code=1)
    precious = server.write("/precious/file", "x")
    (server / "/state/link").symlink_to(precious.parent)
    server.do("prepare")
    assert precious.exists() and not (server / "/state/link").is_symlink()


def test_a_missing_device_stops_the_steps_after_it(rig, tmp_path):
    server = rig.server(cluster={"state": {"path": "/state", "device": f"{tmp_path}/absent"}})
    for step in ("prepare", "bootstrap"):
        assert "gave up on the state device" in server.do(step, "--timeout=0.2", code=1).stderr
    assert "ebc-cluster prepare" in server.reconcile(code=1)
    assert rig.steps() == []


@pytest.mark.long
def test_after_a_kill_at_any_write_the_node_is_finished_or_wiped(rig, new_store):
    """The init fails unless the state is clean."""
    clean = f'[ ! -e "$EARLY_BOOT_CONFIG_ROOT/state/etcd" ]; {DIRTY}'

    def fresh(_):
        return rig.server(
            init=clean, claim_timeout=0.3, cluster=STATE | {"datastore": new_store().url}
        )

    for server in killed_runs(fresh, "ebc-cluster", "bootstrap"):
        server.do("prepare")
        assert is_dirty(server) == (phase(server) in ("initialised", "finished"))
        server.do("bootstrap")
        assert phase(server) == "finished" and is_dirty(server)


@pytest.mark.slow
def test_a_wipe_that_is_killed_is_finished_and_counted_once(rig, new_store):
    def failed(_):
        server = rig.server(init=f"{DIRTY}; false", cluster=STATE | {"datastore": new_store().url})
        server.do("bootstrap", code=1)
        return server

    for server in killed_runs(failed, "ebc-cluster", "prepare"):
        server.do("prepare")
        status = server.report("status")
        assert (status["phase"], status["wipes"], is_dirty(server)) == ("new", 1, False)


@pytest.mark.parametrize("outcome", ["true", pytest.param("false", marks=pytest.mark.slow)])
def test_the_operators_call(rig, node, outcome):
    port = free_port()
    listen = f"127.0.0.1:{port}"
    server = rig.server(init=outcome, mode="operator", listen=listen)
    process = rig.start(server)
    rig.wait_for_note(server, "waiting for the cluster")
    for _ in range(80):
        rig.enter_context(socket.create_connection(("127.0.0.1", port)))
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    with (
        pytest.raises(OSError),
        stranger.wrap_socket(socket.create_connection(("127.0.0.1", port))) as call,
    ):
        call.sendall(b"init\n")
        call.recv(1)
    call = ("ebc-cluster", "init", listen, "--token-file", "-")
    assert "does not hold this token" in node.run(*call, stdin=f"{TOKEN}x", code=1).stderr
    assert rig.steps() == []
    done = node.run(*call, stdin=TOKEN, code=int(outcome == "false"))
    assert "running init-command" in done.stderr
    assert ("is initialised" if outcome == "true" else "exited with 1") in done.stdout + done.stderr
    assert process.wait(60) == done.returncode


@pytest.mark.slow
def test_a_server_that_waits_for_its_operator_joins_when_another_inits(rig):
    server = rig.server(mode="operator", listen=f"127.0.0.1:{free_port()}")
    process = rig.start(server)
    rig.wait_for_note(server, "waiting for the cluster")
    rig.server().do("bootstrap")
    assert process.wait(60) == 0
    assert rig.steps() == ["init", "join"]
