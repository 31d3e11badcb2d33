"""A machine that an earlier release left in any state goes on with this one.

Both run for real, in an overlay of this system. test_upgrade_boot.py has the packages and systemd.
"""

import json
import sys

import pytest

from support.credentials import KEY
from support.node import DEFAULTS, USER_DATA
from system.rig import releases

BOOT = "early-boot-config --variant metal boot"
FILE = 'files."/srv/app.conf".contents = "first"\n'


def command(name, script):
    return f'commands.{name} = {{ script = "{script}", on-failure = "continue" }}\n'


@pytest.fixture
def earlier(machine, tmp_path):
    """earlier(version, script) runs a script in which the commands are that release's."""

    def run(version, script, code=0):
        (source := tmp_path / version).mkdir(exist_ok=True)
        releases.unpack(version, source)
        path = ":".join(str(each.parent) for each in source.glob("*/ebc_*"))
        for name, package in (("early-boot-config", "orchestrator"), ("ebc-apply", "apply")):
            start = f"#!{sys.executable}\nfrom ebc_{package}.main import main\nmain()\n"
            machine.write(f"/earlier/{name}", start, 0o755)
        return machine.sh(f"export PATH=/earlier:$PATH PYTHONPATH={path}\n{script}", code)

    return run


def status(machine, code=0):
    return json.loads(machine.sh("early-boot-config status --format json", code))


@pytest.mark.parametrize("version", releases.COMMITS)
def test_a_finished_machine_runs_nothing_again_and_knows_what_it_was_given(
    machine, earlier, version
):
    machine.provision(FILE)
    earlier(version, "early-boot-config --variant metal && ebc-apply")
    machine.write("/srv/app.conf", "edited")
    machine.sh(BOOT)
    assert (machine / "/srv/app.conf").read_text() == "edited" and status(machine)["done"]
    machine.provision("")
    machine.sh("early-boot-config --variant metal rerun")
    assert [each["name"] for each in status(machine)["leftovers"]] == ["/srv/app.conf"]


def test_a_first_boot_that_failed_under_the_first_release_is_tried_again(machine, earlier):
    machine.provision('files."/etc/passwd/x".contents = ""')
    earlier("0.1.0", "early-boot-config --variant metal && ebc-apply", code=1)
    machine.provision(FILE)
    machine.sh(BOOT)
    assert (machine / "/srv/app.conf").read_text() == "first"


def test_safe_mode_ends_and_takes_back_what_it_gave(machine, earlier):
    rescue = f'users.rescue = {{ sudo = true, ssh-authorized-keys = ["{KEY}"] }}'
    machine.write(DEFAULTS, f"[settings.provision]\nsafe-mode = true\n{rescue}")
    machine.write(USER_DATA, "settings.oops = ")
    earlier("0.2.0", "early-boot-config --variant metal; ebc-apply", code=1)
    assert "rescue:" in (machine / "/etc/passwd").read_text()
    assert "SAFE MODE" in machine.sh(BOOT, code=1) and status(machine, 1)["safe_mode"]
    machine.provision(f"{FILE}users.rescue = false")
    assert "safe mode has ended" in machine.sh(BOOT)
    assert "rescue" not in machine.sh("cat /etc/passwd; ls /home /etc/sudoers.d")


def test_commands_go_on_where_they_were_cut_off(machine, earlier):
    steps = {"1": "echo 1 >>/trace", "2": "echo 2 >>/trace; kill -9 $PPID", "3": "echo 3 >>/trace"}
    machine.provision("".join(command(*each) for each in steps.items()))
    first_boot = "early-boot-config --variant metal && ebc-apply && ebc-apply --phase commands"
    earlier("0.2.0", first_boot, code=137)
    assert machine.trace() == ["1", "2"]
    machine.sh(BOOT, code=1)
    assert machine.trace() == ["3"]
    outcomes = [step["outcome"] for step in status(machine, 1)["phases"]["commands"]["steps"]]
    assert outcomes == ["ok", "cut off", "ok"]
