"""Second faults: a kill, a lost record or another change, while a first fault is being mended."""

import shutil

from cluster.test_bootstrap import STATE, phase
from support.cluster import OURS, SMALL
from support.node import wait_for
from support.watching import Watching


def test_an_emptied_datastore_does_not_lead_to_a_second_init(rig, store):
    founder = rig.server()
    founder.do("bootstrap")
    store.empty()
    assert "putting it back" in founder.reconcile()
    rig.server().do("bootstrap")
    assert rig.steps() == ["init", "join"]


def test_a_kill_while_a_lost_init_is_cleaned_up_does_not_leave_it_good(rig, tmp_path):
    (tmp_path / "up").mkdir()
    settings = {"datastore": f"sqlite://{tmp_path}/up/db"} | STATE
    server = rig.server(
        init=f"mv {tmp_path}/up {tmp_path}/down",
        cleanup_command=["sh", "-c", "kill -9 $PPID"],
        cluster=settings,
    )
    process = rig.start(server)
    wait_for(lambda: phase(server) == "initialised")
    process.kill()
    (tmp_path / "down").rename(tmp_path / "up")
    rig.server(cluster=settings).do("bootstrap")
    server.do("bootstrap", code=-9)
    assert phase(server) == "interrupted"


def test_a_join_that_cannot_get_its_cas_back_fails(rig, tmp_path):
    (tmp_path / "up").mkdir()
    settings = {"datastore": f"sqlite://{tmp_path}/up/db"}
    rig.server(cluster=settings).do("bootstrap")
    join = f'rm -r {tmp_path}/up "$EARLY_BOOT_CONFIG_ROOT/etc/kubernetes"; false'
    server = rig.server(join=join, cluster=settings)
    server.do("bootstrap", "--timeout=1", code=1)
    assert "gave up on the datastore" in server.report("status", code=1)["failures"][0]["reason"]


def test_files_changed_by_a_reconcile_that_then_fails_are_restarted_for(new_server):
    broken = {"broken": SMALL["leaves"]["apiserver"]}
    server = new_server(profile=SMALL | {"leaves": SMALL["leaves"] | broken})
    server.reconcile()
    (server.pki / "apiserver.crt").unlink()
    (server.pki / "broken.crt").rename(server.pki / "aside")
    (server.pki / "broken.crt").mkdir()
    with Watching(server) as watch:
        watch.wait_for_log("could not do all")
        shutil.rmtree(server.pki / "broken.crt")
        (server.pki / "aside").rename(server.pki / "broken.crt")
        assert watch.restarts(1)[0][0] == "certificates"


def test_a_failed_restart_is_still_owed_when_the_old_address_comes_back(new_server):
    worker = new_server(role="worker", token=None, datastore=None)
    with Watching(worker):
        wait_for(lambda: "192.0.2.10" in (worker / f"{OURS}/watch.json").read_text())
    worker.configure(node_ip="192.0.2.11")
    with Watching(worker, "false") as watch:
        watch.restarts(1)
    worker.configure(node_ip="192.0.2.10")
    with Watching(worker) as watch:
        assert watch.restarts(1) == [["address", "192.0.2.10", "192.0.2.10"]]
