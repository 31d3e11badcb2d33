"""What the report and `collect` do where systemd runs. Scripts stand in for its commands."""

import json
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.servers import Server

SYSTEMCTL = """#!/bin/sh
case $1 in
show) echo "SubState=$(cat /state)" ;;
is-system-running) echo stopping; exit 1 ;;
start) echo "$*" >>/trace ;;
esac
"""
JOURNAL = """#!/bin/sh
echo '2026-01-01T00:00:00 ebc-apply[7]: info: fetched https://example.com/CANARY'
echo '2026-01-01T00:00:01 ebc-apply[7]: a command prints CANARY'
"""
GATHER = "early-boot-config --variant metal"


@pytest.fixture
def fleet(machine, private):
    with ThreadPoolExecutor(1, initializer=private.move_this_thread_inside) as inside:
        server = inside.submit(Server, lambda request: (200, "")).result()
    machine.write("/stand-ins/systemctl", SYSTEMCTL, 0o755)
    machine.write("/stand-ins/journalctl", JOURNAL, 0o755)
    machine.write("/run/systemd/system/.keep", "")
    machine.write("/state", "exited")
    machine.provision(f'report.url = "{server.url}"')
    with server:
        yield server


def test_the_unit_is_started_for_an_outcome_but_not_before_logins_open(machine, fleet):
    machine.sh(f"mkdir -p /run/early-boot-config/apply; {GATHER}")
    assert machine.trace() == []
    machine.sh("touch /run/early-boot-config/asked; ebc-apply")
    assert set(machine.trace()) == {"start --no-block early-boot-config-report.service"}
    assert not fleet.requests

    # It waits for the boot's end, or else for a shutdown.
    waiting = "early-boot-config report 2>/log & until grep -qs waiting /log; do sleep 0.1; done"
    for ending in ("echo exited >/state", "kill $!"):
        script = f"rm -f /log; echo running >/state; {waiting}; ! grep reached /log || exit 9"
        machine.sh(f"{script}; {ending}; wait $!")
        report = json.loads(fleet.requests.pop().body)
        assert (report["instance_id"], report["verdict"], fleet.requests) == ("i-7", "ok", [])
        machine.sh(f"test ! -e /var/lib/early-boot-config/report.due && {GATHER} && ebc-apply")


def test_collect_takes_only_our_own_lines_of_the_journal(machine, fleet):
    machine.sh("early-boot-config collect --output /a.tar.gz")
    with tarfile.open(machine / "/a.tar.gz") as archive:
        journal = archive.extractfile("early-boot-config-report/journal.txt").read()
    assert journal.endswith(b"info: fetched https://example.com/<hidden>\n")
    assert b"CANARY" not in journal
