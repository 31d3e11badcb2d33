"""A boot as the two units run it, and as `boot` does. The guests have the same under systemd."""

import json
import os
import re
import shutil
import socket

import pytest

from ebc_core import state
from support.credentials import KEY
from support.node import DEFAULTS, MARKER, OK, USER_DATA, wait_for

KEYS = "/home/core/.ssh/authorized_keys"
IMAGE = f"""[settings.provision]
safe-mode = true
users.core.ssh-authorized-keys = ["{KEY}"]
"""
FILE = 'settings.provision.files."/etc/app.conf".contents = "x"\n'


@pytest.fixture
def image(node):
    node.write("/etc/passwd", f"core:x:{os.getuid()}:{os.getgid()}::/home/core:/bin/sh\n")
    node.write("/etc/group", f"core:x:{os.getgid()}:\n")
    node.write("/etc/shadow", "core:*:1::::::\n")
    node.write(DEFAULTS, IMAGE)
    node.link_providers("10-local-defaults", "20-local-user-data")
    return node


def as_units(node, env=None):
    """Start both side by side. Gives each one's exit code, their logs, and what systemd heard."""
    (node / state.APPLY_RUNTIME).mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as systemd:
        systemd.bind("")
        in_unit = {"RUNTIME_DIRECTORY": str(node / state.GATHER_RUNTIME), **(env or {})}
        notifying = {"NOTIFY_SOCKET": f"@{systemd.getsockname()[1:].decode()}", **(env or {})}
        with (
            node.start("early-boot-config", env=in_unit) as gather,
            node.start("ebc-apply", "--boot", env=notifying) as apply,
        ):
            log = apply.communicate(timeout=60)[1] + gather.communicate(timeout=60)[1]
        systemd.sendto(b"nothing", systemd.getsockname())
        return gather.returncode, apply.returncode, log, systemd.recv(100)


def test_two_interpreters_do_a_first_boot_and_load_only_what_it_needs(image):
    image.write(USER_DATA, FILE + 'settings.provision.commands.a.run = ["true"]')
    *codes, log, heard = as_units(image, {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (codes, heard) == ([0, 0], b"READY=1"), log
    assert (image / "/etc/app.conf").read_text() == "x" and "logins open" in log
    assert log.count("verdict: ") == 1 and "verdict: ok" in log.partition("logins open")[2]
    assert image.ebc("status").stdout.count(": ok") == 3
    imported = re.findall(r"(?m)import time:.*\| +(\S+)$", log)
    assert imported.count("site") == 2
    unneeded = (
        "click",
        "yaml",
        "ebc_core.sections.storage_model",
        "ebc_core.sections.network_model",
    )
    assert "msgspec" in imported and not set(unneeded) & set(imported)


def test_a_failed_gather_fails_both_units_and_leaves_a_way_in(image):
    image.write(USER_DATA, "settings.oops = ")
    *codes, log, heard = as_units(image)
    assert (codes, heard) == ([1, 1], b"nothing")
    assert "verdict: safe mode: the gather has failed" in log
    assert KEY in (image / KEYS).read_text()
    image.write(USER_DATA, FILE)
    (image / state.APPLY_RUNTIME / "socket").unlink()  # As a reboot does.
    assert as_units(image)[:2] == (0, 0)
    assert not json.loads(image.ebc("status", "--format=json").stdout)["safe_mode"]


@pytest.mark.parametrize("earlier_partner", [False, True])
def test_the_gathers_unit_goes_on_without_a_partner(image, earlier_partner):
    if earlier_partner:
        as_units(image)
    image.write(USER_DATA, OK)
    image.ebc(env={"RUNTIME_DIRECTORY": str(image / state.GATHER_RUNTIME)})
    assert image.settings()["motd"] == "hi"


def test_a_later_boot_reads_nothing_and_changes_nothing(image):
    image.write(USER_DATA, FILE)
    assert image.ebc("boot").stdout.endswith("verdict: ok\n")
    image.write(USER_DATA, "settings.oops = ")
    image.write("/etc/app.conf", "edited")
    assert image.ebc("boot").stdout == ""
    assert (image / "/etc/app.conf").read_text() == "edited"


def test_boot_exits_as_status_does_and_can_be_turned_off(image):
    image.write("/proc/cmdline", "quiet early-boot-config=off")
    assert "has not been gathered" in image.ebc("boot", code=1).stderr
    image.write("/proc/cmdline", "quiet")
    image.write(USER_DATA, 'settings.provision.files."/etc/passwd/x".contents = ""')
    assert "is in safe mode" in image.ebc("boot", code=1).stderr
    assert KEY in (image / KEYS).read_text() and not (image / MARKER).exists()


def test_an_image_without_ebc_apply_still_gathers(image):
    (image / "/usr/libexec/early-boot-config/bin").mkdir(parents=True)
    image.write(DEFAULTS, "settings.acme.rack = 7")
    image.ebc("boot")
    assert image.settings() == {"acme": {"rack": 7}}


def test_a_local_source_is_read_once(image):
    """A second read of the pipe would wait until the timeout."""
    (image / USER_DATA).parent.mkdir(parents=True)
    os.mkfifo(image / USER_DATA)
    with image.start("early-boot-config", "boot", "--timeout=20") as boot:
        (image / USER_DATA).write_text(FILE)
        assert boot.wait(60) == 0
    assert (image / "/etc/app.conf").exists()


@pytest.mark.slow
def test_a_forked_provider_is_stopped_and_named(image):
    (image / USER_DATA).parent.mkdir(parents=True)
    os.mkfifo(image / USER_DATA)
    assert "20-local-user-data: stopped: it timed out" in image.ebc("--timeout=.1", code=1).stderr


def test_a_role_line_beats_the_name(image):
    facts = json.dumps({"json": {"platform": {"ssh-keys": [KEY.replace(" me", " theirs")]}}})
    image.shell_provider("36-acme", f"# ebc-role: facts\necho '{facts}'")
    image.shell_provider("37-no-role", f"echo '{facts}'")
    image.ebc()
    assert list(json.loads((image / state.ACCESS).read_text())["layers"]) == [
        *("10-local-defaults", "36-acme")
    ]
    image.shell_provider("38-typo", "# ebc-role: fact")
    assert "line 2: write `# ebc-role:`" in image.ebc(code=1).stderr


@pytest.mark.parametrize("command", ["reset", "seal"])
@pytest.mark.slow
def test_no_command_comes_between_the_steps_of_a_rerun(image, command):
    image.write(USER_DATA, FILE)
    began, go = image / "began", image / "go"
    image.shell_provider("50-slow", f"touch {began}; until [ -e {go} ]; do sleep 0.02; done")
    with image.start("early-boot-config", "rerun") as rerun:
        wait_for(began.exists)
        with image.start("early-boot-config", command) as other:
            assert "waiting for another run" in other.stderr.readline()
            go.touch()
            assert "logins open" in rerun.communicate(timeout=60)[0]
            other.communicate(timeout=60)
    assert (rerun.returncode, other.returncode) == (0, 0)
    assert (image / "/etc/app.conf").exists() and not (image / state.APPLIED).exists()


def test_damaged_settings_do_not_undo_a_first_boot_that_worked(image):
    image.write(USER_DATA, 'settings.provision.commands.a = { run = ["true"], every-boot = true }')
    image.ebc("boot")
    image.write(state.SETTINGS, '{"provision": {"timezone": 7}}')
    assert "is damaged" in image.ebc("boot", code=1).stderr
    assert (image / MARKER).exists() and (image / state.APPLIED).exists()
    assert not (image / state.SAFE_MODE).exists()


def test_a_variants_providers_are_forked(node):
    node.write(USER_DATA, OK)
    command = shutil.which("early-boot-config", path=node.environment(None)["PATH"])
    node.run(command, "--variant", "metal", env={"PATH": "/nonexistent"})
    assert node.settings()
