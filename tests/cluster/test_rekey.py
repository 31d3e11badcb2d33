"""`certs rekey`, on files. The system tests run it under real API servers."""

import json

import pytest

from cluster.test_own_cas import intermediate
from ebc_cluster.pki import issue, kubeconfig, pem
from support.cluster import OURS, PKI, SMALL
from support.datastores import all_stored, overwrite, stored
from support.kills import killed_runs
from support.watching import Watching

pytestmark = pytest.mark.in_process
PROFILE = SMALL | {
    "keys": {"sa": {"algorithm": "ecdsa"}},
    "kubeconfigs": {"admin.conf": {"issuer": "ca", "common-name": "admin"}},
}
STAGES = ("trust", "sign", "drop")


def rekey(server, stage, *more, **options):
    return server.do("certs", "rekey", "ca", f"--stage={stage}", *more, **options)


def take_up(server):
    server.reconcile()
    server.do("restart", "--done")


def trusted(server):
    return pem.certificates((server.pki / "ca.crt").read_bytes())


def accepts(server, certificate):
    return any(pem.is_signed_by(certificate, each) for each in trusted(server))


@pytest.mark.slow
def test_at_every_moment_each_server_accepts_every_other(named_servers):
    servers = a, b, c = named_servers("abc", profile=PROFILE, extra_sans=["kept.test"])
    old, old_leaf = a.shared(), a.certificate("apiserver")
    for stage, count in zip(STAGES, (2, 2, 1), strict=True):
        rekey(a, stage, "sa", *["--force"] * (stage == "drop"))  # There are no pods to wait for.
        for server in servers:
            take_up(server)
            assert all(accepts(x, y.certificate("apiserver")) for x in servers for y in servers)
            for signer in servers:
                key_id = pem.key_id(pem.private_key(signer.shared()["sa.key"]).public_key())
                assert all(key_id in pem.public_key_ids(x.shared()["sa.pub"]) for x in servers)
            login = kubeconfig.load((server.pki / "admin.conf").read_bytes(), "admin")
            assert pem.certificates(login.authority) == trusted(server)
            assert accepts(server, pem.certificate(login.certificate))
        assert len(trusted(c)) == len(pem.public_key_ids(c.shared()["sa.pub"])) == count
        assert (b.shared()["ca.key"] == old["ca.key"]) == (stage == "trust")
    assert a.shared() == c.shared() and not set(old.values()) & set(c.shared().values())
    assert not accepts(c, old_leaf) and "kept.test" in c.names()
    c.verify()


def test_a_stage_is_refused_until_all_have_restarted_with_the_one_before(named_servers, store):
    a, b, c = named_servers("abc", restart_command=["true"])
    assert "next stage for ca is `--stage trust`" in rekey(a, "sign", code=1).stderr
    assert "known servers: a, b, c" in rekey(a, "trust").stdout
    assert "made already" in rekey(b, "trust").stderr
    a.do("restart")
    record = stored(store)
    behind = "b (has yet to restart), c (has yet to reconcile)"
    assert f"has not reached {behind}," in rekey(a, "sign", code=1).stderr
    assert behind in a.do("health").stdout
    assert "next stage for ca is `--stage sign`" in rekey(a, "drop", code=1).stderr
    assert stored(store) == record
    c.reconcile()
    for server in (b, c):
        server.do("restart")
    rekey(a, "sign")


@pytest.mark.parametrize("datastore", ["as it was", "restored", "emptied"])
@pytest.mark.slow
def test_a_server_that_was_off_throughout_catches_up(named_servers, store, datastore):
    a, off = named_servers("ab")
    backup = stored(store)
    for stage in STAGES:
        rekey(a, stage, "--force")
    new = a.shared()
    if datastore == "restored":
        overwrite(store, backup)
    elif datastore == "emptied":
        store.empty()
    for server in (off, a, off):
        server.reconcile()
    assert a.shared() == off.shared() == new and json.loads(stored(store))["version"] == 2
    off.verify()


@pytest.mark.slow
def test_a_finished_server_that_lost_its_memory_too_catches_up(named_servers):
    a, off = named_servers("ab")
    off.do("adopt", "--force")
    (off / f"{OURS}/sync.json").unlink()
    for stage in STAGES * 2:
        rekey(a, stage, "--force")
    off.reconcile()
    assert off.shared() == a.shared()


@pytest.mark.slow
def test_a_rekey_goes_on_after_the_datastore_is_lost_and_the_ca_renewed(named_servers, store):
    (server,) = named_servers("a")
    rekey(server, "trust")
    new = trusted(server)[1]
    store.empty()
    server.do("certs", "rotate", "ca")
    for stage in STAGES[1:]:
        take_up(server)
        rekey(server, stage)
    assert trusted(server) == [new]


def test_a_server_that_is_off_is_still_waited_for_after_the_datastore_is_lost(named_servers, store):
    a, _ = named_servers("ab")
    rekey(a, "trust")
    store.empty()
    take_up(a)
    assert "has not reached b (has yet to reconcile)" in rekey(a, "sign", code=1).stderr


@pytest.mark.slow
def test_a_stage_of_an_abandoned_rekey_does_not_count_for_the_next(named_servers, store):
    a, b = named_servers("ab")
    backup = stored(store)
    rekey(a, "trust")
    b.reconcile()
    overwrite(store, backup)
    a.reconcile("--pull")
    rekey(a, "trust")
    take_up(a)
    assert "has not reached b (has yet to reconcile)" in rekey(a, "sign", code=1).stderr
    take_up(b)
    rekey(a, "sign")
    assert accepts(b, a.certificate("apiserver"))


@pytest.mark.slow
def test_other_cas_in_the_bundle_stay(named_servers, tmp_path):
    (server,) = named_servers("a")
    intermediate(tmp_path)
    other = b"# ours\n" + (tmp_path / "root.crt").read_bytes()
    server.write(f"{PKI}/ca.crt", server.shared()["ca.crt"] + other)
    for stage in STAGES:
        rekey(server, stage)
        take_up(server)
    assert len(trusted(server)) == 2 and other in server.shared()["ca.crt"]


def test_what_cannot_be_rekeyed(new_server, store):
    server = new_server(profile=PROFILE | {"keys": {"sa": {"public": False, "algorithm": "ecdsa"}}})
    intermediate(server.pki)
    server.reconcile()
    before = all_stored(store)
    assert "signed by another CA" in rekey(server, "trust", code=1).stderr
    assert "no file of public keys" in rekey(server, "trust", "sa", code=1).stderr
    assert "no CA or key apiserver" in rekey(server, "trust", "apiserver", code=2).stderr
    assert all_stored(store) == before


def test_a_dry_run_changes_nothing(named_servers, store):
    (server,) = named_servers("a")
    for stage in STAGES:
        before = all_stored(store), server.everything()
        assert "would " in rekey(server, stage, "--dry-run").stdout
        assert (all_stored(store), server.everything()) == before
        rekey(server, stage)
        take_up(server)


@pytest.mark.slow
def test_controller_manager_and_kubelet_follow_on_a_kubeadm_server(named_servers, store):
    (server,) = named_servers("a", profile="kubeadm", endpoint="127.0.0.1:1")
    flags = f"- --cluster-signing-cert-file={PKI}/%s\n- --root-ca-file={PKI}/ca.crt\n"
    manifest = server.write(
        "/etc/kubernetes/manifests/kube-controller-manager.yaml", flags % "ca.crt"
    )
    login = server.do("kubeconfig", "--user=system:node:a", "--group=system:nodes").stdout
    conf = server.write("/etc/kubernetes/kubelet.conf", login)
    for stage in STAGES:
        rekey(server, stage)
        take_up(server)
        assert manifest.read_text() == flags % "ca-signing.crt"
        assert pem.certificates((server.pki / "ca-signing.crt").read_bytes()) == trusted(server)[:1]
        found = kubeconfig.load(conf.read_bytes(), "system:node:a")
        assert set(pem.certificates(found.authority)) == set(trusted(server))
        assert pem.is_signed_by(own := pem.certificate(found.certificate), trusted(server)[0])
        assert own.subject == issue.subject("system:node:a", ["system:nodes"])
    store.empty()
    (stranger,) = named_servers("b", profile="kubeadm")
    server.reconcile("--pull")
    assert (server.pki / "ca-signing.crt").read_bytes() == stranger.shared()["ca.crt"]


def test_a_worker_whose_api_is_down_starts_with_the_files_it_has(named_servers, new_server):
    (server,) = named_servers("a", endpoint="127.0.0.1:1")
    worker = new_server(role="worker", token=None, datastore=None)
    login = server.do("kubeconfig", "--user=system:node:w").stdout
    conf = worker.write("/etc/kubernetes/kubelet.conf", login)
    assert "127.0.0.1:1 cannot be reached" in worker.reconcile() and conf.read_text() == login


@pytest.mark.slow
def test_a_watcher_follows_each_stage_with_one_restart(named_servers):
    a, b = named_servers("ab", check_interval=0.5)
    with Watching(b) as watch:
        for count, stage in enumerate(STAGES, 1):
            rekey(a, stage)
            take_up(a)
            watch.wait_for_log("restarted", count)
        watch.wait_for_log("keep /etc", watch.log().count("keep /etc") + 4)
        assert len(watch.restarts()) == 3
    assert a.shared() == b.shared()


@pytest.mark.long
def test_a_kill_at_any_write_of_a_stage_is_finished_by_the_next_run(named_servers, new_store):
    def prepared(_):
        (server,) = named_servers("a", datastore=new_store().url)
        rekey(server, "trust")
        take_up(server)
        server.next_ca = trusted(server)[1]
        return server

    for server in killed_runs(
        prepared, "ebc-cluster", "certs", "rekey", "ca", "--stage=sign", step=2
    ):
        rekey(server, "sign")
        take_up(server)
        rekey(server, "drop")
        assert trusted(server) == [server.next_ca]
        server.verify()
