"""What follows a step that did not finish. tests/system/test_commands.py kills real commands."""

from contextlib import suppress
from types import SimpleNamespace

import pytest

from ebc_apply.job import Interrupted, Job
from ebc_apply.steps import runner
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.state.phases import COMMANDS


@pytest.mark.parametrize(
    "stop, fields, goes_on",
    [
        (Interrupted, {}, False),
        (Interrupted, {"on_failure": "continue"}, True),
        (Interrupted, {"reboots": True}, True),
        (runner.Rebooted, {}, True),
    ],
)
def test_cut_off_counts_as_failed_unless_the_step_rebooted(monkeypatch, stop, fields, goes_on):
    monkeypatch.setattr(runner, "node", SimpleNamespace(is_live=lambda: True))
    taken = []

    def back_up():
        taken.append("backup")
        raise stop

    steps = [
        runner.Step("backup", 1, [], back_up, **fields),
        runner.Step("delete", 2, [], lambda: taken.append("delete")),
    ]
    for _ in range(3):  # The boot that is cut off, and two more.
        with suppress(Interrupted, Failure):
            runner.run(Job(parse({}), None, False), COMMANDS, steps)
    assert taken == ["backup", *["delete"] * goes_on]
