"""Restarting one server at a time."""

from signal import SIGINT, SIGKILL

import pytest

from support.cluster import SMALL
from support.datastores import all_stored
from support.node import wait_for
from support.watching import Watching

pytestmark = pytest.mark.in_process
UNREACHABLE = "sqlite:///no/such/folder/db"


@pytest.mark.slow
def test_the_lock_is_held_until_the_server_is_ready(rig, named_servers):
    a, b = named_servers("ab", bootstrap={"claim-timeout": 1})
    a.configure(restart_command=rig.script("a"), ready_command=rig.script("ready?", rig.blocking))
    b.configure(restart_command=rig.script("b"))
    first = rig.start(a, "restart")
    wait_for(lambda: "ready?" in rig.steps())
    assert "a holds the restart lock" in b.do("health").stdout
    second = rig.start(b, "restart")
    assert "waiting for a to restart" in second.stderr.readline()
    rig.wait_for_renewals(a, 9, "restart")  # Longer than the lock would last without them.
    assert rig.steps() == ["a", "ready?"]
    rig.go()
    assert (first.wait(60), second.wait(60), rig.steps()) == (0, 0, ["a", "ready?", "b"])


@pytest.mark.parametrize(
    "how, reason", [(SIGKILL, "it went silent"), (SIGINT, "it was interrupted")]
)
@pytest.mark.slow
def test_a_holder_that_dies_stops_the_roll(rig, named_servers, how, reason):
    a, b = named_servers("ab", bootstrap={"claim-timeout": 0.3})
    a.configure(restart_command=rig.script("a", rig.blocking))
    b.configure(restart_command=rig.script("b"))
    holder = rig.start(a, "restart")
    wait_for(rig.steps)
    holder.send_signal(how)
    assert f"a did not come back ({reason}" in b.do("restart", code=1).stderr
    assert rig.steps() == ["a"]
    b.do("restart", "--force")
    assert rig.steps() == ["a", "b"]


@pytest.mark.parametrize("remedy", ["repair", "remove"])
def test_a_server_that_does_not_come_back_stops_the_roll(rig, named_servers, remedy):
    a, b = named_servers("ab", restart_command=rig.script("restart"), ready_timeout=0.1)
    a.configure(ready_command=["false"])
    assert "not ready after 0.1 s" in a.do("restart", code=1).stderr
    assert "a did not come back" in b.do("restart", code=1).stderr
    assert "a did not come back" in b.do("health", code=1).stdout
    assert "ebc_restart_stuck 1" in b.do("health", "--format=prometheus", code=1).stdout
    assert rig.steps() == ["restart"]
    if remedy == "repair":
        a.configure(ready_command=["true"])
        a.do("restart")
    else:
        b.do("remove", "a")
    b.do("restart")
    b.do("health")


@pytest.mark.slow
def test_without_a_ready_command_a_kubeadm_server_asks_its_own_api_server(named_servers):
    (server,) = named_servers("a", profile="kubeadm", restart_command=["true"], ready_timeout=0.1)
    note = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 127.0.0.1:1\n"
    server.write("/etc/kubernetes/manifests/kube-apiserver.yaml", note)
    assert "API at 127.0.0.1:1 cannot be reached" in server.do("restart", code=1).stderr


@pytest.mark.parametrize("case", ["well", "moved", "expired", "told"])
@pytest.mark.slow
def test_only_a_server_that_is_down_restarts_without_its_datastore(rig, named_servers, case):
    (server,) = named_servers("a", restart_command=rig.script("restart"))
    server.configure(datastore=UNREACHABLE)
    days = 400 if case == "expired" else 300
    server.reconcile("--mark-change", "--timeout=0.1", days=days)  # As the watcher runs it.
    reason = {"EBC_REASON": "address" if case == "moved" else "certificates"}
    arguments = ["restart", "--timeout=0.1", *["--now"] * (case == "told")]
    done = server.do(*arguments, days=days, env=reason, code=int(case == "well"))
    assert "gave up on the datastore" in done.stderr
    assert rig.steps() == ["restart"] * (case != "well")


def test_a_dry_run_restarts_nothing(rig, named_servers, store):
    (server,) = named_servers("a", restart_command=rig.script("restart"))
    before = all_stored(store), server.everything()
    assert "would run restart-command" in server.do("restart", "--dry-run").stdout
    assert (all_stored(store), server.everything()) == before and rig.steps() == []


@pytest.mark.slow
def test_watchers_whose_certificates_turn_red_together_take_turns(named_servers, tmp_path):
    brief = {"apiserver": SMALL["leaves"]["apiserver"] | {"days": 20 / 86400}}
    ready = ["sh", "-c", f"sleep 2; rmdir {tmp_path}/busy"]
    a, b = named_servers("ab", profile=SMALL | {"leaves": brief})
    for server in (a, b):
        server.cluster["ready-command"] = ready
    restart = f"mkdir {tmp_path}/busy || touch {tmp_path}/overlap"
    with Watching(a, restart) as first, Watching(b, restart) as second:
        for watch in (first, second):
            watch.wait_for_log("restarted")
    assert not (tmp_path / "overlap").exists()
