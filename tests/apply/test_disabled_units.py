"""A unit that the settings disable is taken out of the running boot too."""

import pytest

from ebc_apply.files import live
from ebc_apply.units.unit_install import UNITS
from ebc_core.runtime import systemd


@pytest.mark.parametrize(
    ("disabled", "required_by", "stopped"),
    [
        (["ebx.service"], "", ["ebx.service"]),
        (["ebx.service"], "idle.service", ["ebx.service"]),
        (["ebx.service"], "running.service", []),
        ([], "", []),
    ],
)
def test_it_is_stopped_unless_a_running_unit_needs_it(monkeypatch, disabled, required_by, stopped):
    calls = []

    def systemctl(tool, *arguments, **_):
        calls.append(arguments)
        state = "inactive" if arguments[-1] == "idle.service" else "active"
        return (
            f"ActiveState={state}"
            if "ActiveState" in str(arguments)
            else f"RequiredBy={required_by}"
        )

    monkeypatch.setattr(systemd.tools, "run", systemctl)
    monkeypatch.setattr(systemd, "is_running", lambda: True)
    monkeypatch.setattr(live.selinux, "relabel", lambda paths: None)
    live.activate([f"{UNITS}/multi-user.target.wants/ebx.service"], disabled)
    assert [call[-1] for call in calls if "stop" in call] == stopped
