"""`status --wait` under --root. tests/system/test_commands_boot.py has it under systemd."""

import json
import os
from contextlib import contextmanager

import pytest

from ebc_cli import waiting
from ebc_core.runtime import files
from ebc_core.runtime.errors import Failure
from support.node import SETTINGS, USER_DATA
from support.reports import stored_report

STATE = "/var/lib/early-boot-config"
WORK = {"provision": {"files": {"/a": {}}, "commands": {"a": {"run": ["x"], "when": "early"}}}}
REPORTS = {"gather": "last-run", "early": "last-apply-early", "files": "last-apply"}


@contextmanager
def waiter(node, *flags, **options):
    with node.start("early-boot-config", "status", "--wait", *flags, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_it_follows_a_boot_to_its_end_and_listed_commands_count_as_done(node):
    node.write(USER_DATA, '[settings.provision]\nfiles."/a" = {}\ncommands.a.run = ["false"]')
    with waiter(node, "--format=json", env={"EARLY_BOOT_CONFIG_TIMEOUT": "0.01"}) as process:
        assert "waiting for the gather" in process.stderr.readline()
        node.ebc("--variant", "metal")
        assert "waiting for the files phase" in process.stderr.readline()
        node.run("ebc-apply")
        status = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 0 and status["done"]
    assert status["phases"]["files"]["seconds"] > 0


@pytest.mark.parametrize("flags", ["--timeout .1 status --wait", "status --wait --timeout .1"])
def test_a_timeout_says_what_had_not_ended(node, flags):
    assert "timed out before the end of the gather" in node.ebc(*flags.split(), code=1).stdout


def write_reports(node, monkeypatch, outcomes):
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(node.root))
    node.write(SETTINGS, json.dumps(WORK))
    for step, outcome in zip(REPORTS.values(), outcomes.split(), strict=False):
        node.write(f"{STATE}/{step}.json", stored_report(outcome))


@pytest.mark.parametrize(
    "outcomes, waits_for",
    [
        ("failed", None),
        ("ok", "the early phase"),
        ("ok failed", None),
        ("ok ok", "the files phase"),
        ("ok ok failed", None),
        ("ok ok ok", None),
    ],
)
def test_it_ends_at_the_first_failure(node, monkeypatch, outcomes, waits_for):
    write_reports(node, monkeypatch, outcomes)
    assert waiting.wait(1e-9) == waits_for


@pytest.mark.slow
def test_an_unfinished_phase_is_waited_for_only_while_something_runs_it(node, monkeypatch, capfd):
    write_reports(node, monkeypatch, "ok unfinished")
    monkeypatch.setenv("EARLY_BOOT_CONFIG_PHASE", "early")
    with files.lock(os.fspath(node / f"{STATE}/once/early")):
        with pytest.raises(Failure, match="a command cannot wait for the first boot"):
            waiting.wait(None)
        monkeypatch.delenv("EARLY_BOOT_CONFIG_PHASE")
        assert waiting.wait(1) == "the early phase"
    assert waiting.wait(None) is None
    assert "nothing is running the early phase" in capfd.readouterr().err
