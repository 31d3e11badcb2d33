"""Electing the server that inits. The system tests run this file on the real datastores too."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from ebc_cluster.host.member import Member
from ebc_cluster.sync.election import Election
from ebc_core.sections.cluster import Bootstrap, Cluster
from support.cluster import TOKEN
from support.node import wait_for


def candidates(store, timeout=60):
    settings = Cluster(token=TOKEN, datastore=store.url, bootstrap=Bootstrap(claim_timeout=timeout))
    return [Election(Member(settings, None), name) for name in "ab"]


def test_of_two_who_saw_a_free_claim_only_one_takes_it(store):
    a, b = candidates(store)
    seen = a.look(), b.look()
    assert (a.take(seen[0]), b.take(seen[1]), b.take(b.look())) == (True, False, False)
    a.release()
    assert b.take(b.look())


def test_a_claim_that_is_not_renewed_is_taken_over_and_its_holder_cannot_found(store):
    a, b = candidates(store, timeout=0.2)
    assert a.take(a.look()) and not b.take(b.look())
    wait_for(lambda: b.take(b.look()))
    assert (a.mark_ready(), b.mark_ready(), a.look().founder) == (False, True, "b")


@pytest.mark.slow
@pytest.mark.in_process(False)
def test_ten_servers_give_one_init_and_nine_joins_one_at_a_time(rig):
    work = f"mkdir {rig.folder}/busy; sleep 0.1; rmdir {rig.folder}/busy"
    servers = [rig.server(init=work, join=work, claim_timeout=30) for _ in range(10)]
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda server: server.do("bootstrap"), servers))
    assert rig.steps() == ["init"] + ["join"] * 9
    assert all(server.shared() == servers[0].shared() for server in servers)


@pytest.mark.slow
def test_the_claim_lasts_while_its_holder_lives_and_lapses_when_it_dies(rig):
    leader, follower = rig.server(init=rig.blocking), rig.server()
    leading = rig.start(leader)
    wait_for(rig.steps)
    following = rig.start(follower)
    rig.wait_for_note(follower, "another server's init")
    rig.wait_for_renewals(leader, 8)
    assert rig.steps() == ["init"]
    leading.kill()
    assert following.wait(60) == 0
    assert rig.steps() == ["init", "init"]
    assert leader.report("status", code=1)["phase"] == "interrupted"


@pytest.mark.slow
def test_a_holder_that_has_lost_its_claim_cleans_up_and_has_failed(rig):
    leader = rig.server(init=rig.blocking)
    leading = rig.start(leader)
    wait_for(rig.steps)
    rig.freeze(leading, leader)
    rig.server().do("bootstrap")
    os.kill(leading.pid, signal.SIGCONT)
    assert leading.wait(60) == 1
    assert rig.steps() == ["init", "init", "cleanup"]
    assert "lost its claim" in leader.report("status", code=1)["failures"][0]["reason"]
