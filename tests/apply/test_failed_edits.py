"""An edit that fails at a later boot, and the boot after it was corrected or undone."""

import pytest

from ebc_core import state
from support.instances import (
    ALICE,
    BROKEN,
    UNWRITABLE,
    booted,
    slow,
)


@pytest.fixture
def machine(node):
    return booted(node)


@pytest.mark.slow
@pytest.mark.parametrize("flaw", [BROKEN, "mounts: 7\n", "ca_certs: {trusted: [x]}\n", UNWRITABLE])
def test_an_edit_that_fails_costs_nothing_and_is_tried_again(machine, flaw):
    machine.seed("two", "bob", flaw, {1: 8})
    machine.run(code=1)
    assert machine.state() == ALICE
    machine.seed("two", "bob", addresses={1: 8})
    machine.run()
    assert machine.state() == (["bob"], "bob", "kept", {1: 8})


@pytest.mark.slow
def test_a_reboot_removes_the_earlier_settings_that_a_power_cut_has_left(machine):
    left = machine.node.write(f"{state.IN_FORCE}/settings.json", "{}")
    machine.run()
    assert not left.exists()


@pytest.mark.parametrize("flaw", [slow(BROKEN), UNWRITABLE])
def test_undoing_an_edit_that_failed_makes_the_status_ok_again(machine, flaw):
    machine.seed("two", "bob", flaw, {1: 8})
    machine.run(code=1)
    machine.seed("one", "alice", addresses={1: 7})
    machine.run()
    assert (machine.state(), machine.run("status").stdout[:2]) == (ALICE, "ok")


@pytest.mark.slow
@pytest.mark.parametrize(("id", "command"), [("one", "rerun"), ("two", "boot")])
def test_a_failure_stays_in_the_status_while_nothing_shows_that_it_was_undone(machine, id, command):
    machine.seed(id, "bob", UNWRITABLE, {1: 8})
    machine.run(command, code=1)
    if id == "two":
        machine.eject()
    machine.run(code=1)
    assert "settings before it stay in force" in machine.run("status", code=1).stdout
    assert machine.state() == ALICE
