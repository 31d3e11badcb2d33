"""Electing the server that inits. The system tests run this file on the real datastores too."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.node import wait_for


@pytest.mark.slow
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
