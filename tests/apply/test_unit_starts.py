"""When the units that the settings enable are started, with a stand-in for systemctl."""

import pytest

from ebc_apply.files import live
from ebc_apply.run import run
from ebc_apply.units import starting
from ebc_core.runtime import systemd
from ebc_core.schema.parsing import parse
from ebc_core.state import enabled_units
from ebc_core.state.progress import progress

RAN = {"InactiveExitTimestampMonotonic": "5", "Result": "success", "WantedBy": "up.target"}
STATES = {
    "up.target": {"ActiveState": "active"},
    "running.service": RAN | {"SubState": "running"},
    "done.service": RAN | {"SubState": "dead"},
    "failed@a.service": RAN | {"SubState": "failed", "Result": "exit-code"},
    "looping.service": RAN | {"SubState": "auto-restart", "Result": "exit-code"},
    "held.service": RAN | {"SubState": "dead", "InactiveExitTimestampMonotonic": "0"},
    "unwanted.service": {"SubState": "dead", "InactiveExitTimestampMonotonic": "0"},
}


def boot_systemd(monkeypatch):
    calls = []

    def systemctl(tool, *arguments, **_):
        calls.append(arguments)
        names, units = arguments[1].partition("=")[2].split(","), arguments[3:]
        blocks = ("".join(f"{n}={STATES[unit].get(n, '')}\n" for n in names) for unit in units)
        return "\n".join(blocks) if arguments[0] == "show" else ""

    monkeypatch.setattr(systemd.tools, "run", systemctl)
    monkeypatch.setattr(systemd, "is_running", lambda: True)
    return calls


@pytest.mark.parametrize(
    ("lines", "install", "waits"),
    [
        ("ExecStart=/usr/bin/there", ["app"], False),
        ("ExecStart=-there --flag", ["app"], False),
        ("ExecStart=/usr/bin/app", ["app"], True),
        ("ExecStartPre=app\nExecStart=there", ["app"], True),
        ("ExecStart=/usr/bin/app", [], False),
        ("ExecStart=there --config=/etc/late", [], True),
        ("EnvironmentFile=-/etc/late", [], True),
        ("EnvironmentFile=/etc/later", [], False),
    ],
)
@pytest.mark.parametrize("name", ["a.service", "a.timer"])
def test_a_unit_waits_for_what_it_needs(node, name, lines, install, waits):
    node.write("/usr/bin/there", "")
    node.write("/etc/systemd/system/a.service", f"[Service]\n{lines}\n")
    given = {"units": {name: {"enabled": True}}, "packages": {"install": install}}
    given["files"] = {"/etc/late": {"defer": True}}
    assert starting.waiting(parse({"provision": given}).provision) == ({name} if waits else set())


def test_only_failed_and_held_units_are_started_and_none_is_waited_for(monkeypatch):
    calls = boot_systemd(monkeypatch)
    live.start_what_is_down([name for name in STATES if name.endswith(".service")])
    started = [call[-1] for call in calls if call[:2] == ("--no-block", "start")]
    assert started == ["failed@a.service", "looping.service", "held.service"]
    assert ("reset-failed", "--", "failed@a.service") in calls


def test_the_failed_ones_are_those_that_the_settings_enable(node, tmp_path, monkeypatch):
    wishes = {"failed@a.service": "true", "running.service": "true", "looping.service": "false"}
    lines = (f'settings.provision.units."{n}".enabled = {wish}\n' for n, wish in wishes.items())
    (path := tmp_path / "units.toml").write_text("".join(lines))
    run(str(path))
    boot_systemd(monkeypatch)
    assert enabled_units.failed() == ["failed@a.service"]
    assert "The unit failed@a.service has failed" in progress().problems()[-1]
