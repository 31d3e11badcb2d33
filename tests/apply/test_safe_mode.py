"""Safe mode and `rerun`, for an account that exists. New accounts are in the system tests."""

import json
import os
import re
import shutil

import pytest

from ebc_apply.safe_mode import saved
from ebc_core import state
from ebc_core.state import given
from ebc_core.state.safe_mode import SavedAccess
from support.credentials import KEY
from support.network import NETWORKD, add_manager
from support.node import MARKER, OVERRIDES, REPOSITORY, SETTINGS, USER_DATA

PLATFORM, FLEET, OWNER = (f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{x * 43} {x}" for x in "PFO")
DROP_INS = "/etc/early-boot-config/user-data.d"
KEYS, SUDO = "/home/core/.ssh/authorized_keys", "/etc/sudoers.d/90-early-boot-config-core"
NOTICES = ("/etc/issue.d/50-early-boot-config.issue", "/etc/motd.d/50-early-boot-config")
ACCESS = "/var/lib/early-boot-config/access.json"
IMAGE = f"""[settings.provision]
safe-mode = true
default-user = {{ enabled = true, name = "core", ssh-authorized-keys.fleet = "{FLEET}" }}
files."/etc/from-image".contents = ""
files."/etc/sudoers.d/ops".contents = "%ops ALL=(ALL) ALL\\n"
"""
GOOD = f"""[settings.provision]
users.core.ssh-authorized-keys = ["{OWNER}"]
files."/etc/app.conf".contents = "new"
"""
CANNOT_BE_APPLIED = f'{GOOD}files."/etc/passwd/x".contents = ""\n'


@pytest.fixture(autouse=True)
def image(node):
    node.write("/etc/passwd", f"core:x:{os.getuid()}:{os.getgid()}::/home/core:/bin/sh\n")
    node.write("/etc/group", f"core:x:{os.getgid()}:\n")
    node.write("/etc/shadow", "core:*:1::::::\n")
    node.write(f"{DROP_INS}/10-image.toml", IMAGE)
    facts = json.dumps({"json": {"platform": {"ssh-keys": [PLATFORM]}}})
    node.shell_provider("35-acme-facts", f"echo '{facts}'")
    node.link_providers("05-local-drop-ins", "20-local-user-data", "99-local-overrides")


def keys(node):
    return set((node / KEYS).read_text().splitlines())


def test_broken_user_data_leaves_a_way_in_until_it_is_mended(node):
    node.write(USER_DATA, f"{GOOD}oops\\")
    node.ebc(code=1)
    assert "SAFE MODE" in node.run("ebc-apply", code=1).stderr
    assert keys(node) == {PLATFORM, FLEET, OWNER} and (node / SUDO).exists()
    assert (node / "/etc/sudoers.d/ops").exists()
    for path in (
        "/etc/app.conf",
        "/etc/from-image",
        MARKER,
        "/var/lib/early-boot-config/apply.ran",
    ):
        assert not (node / path).exists()
    for path in NOTICES:
        assert "failed in the gather" in (node / path).read_text()
        assert (node / path).stat().st_mode & 0o777 == 0o644
    assert json.loads(node.ebc("status", "--format=json", code=1).stdout)["safe_mode"]

    host_key = node.write("/etc/ssh/ssh_host_rsa_key", "made in safe mode")
    less = 'default-user.enabled = false\nfiles."/etc/sudoers.d/ops" = false\n'
    node.write(USER_DATA, f"{GOOD}{less}ssh.delete-host-keys = true")
    assert "/etc/app.conf" in node.ebc("rerun").stdout
    assert keys(node) == {OWNER} and host_key.exists()
    assert not any((node / path).exists() for path in (SUDO, "/etc/sudoers.d/ops", *NOTICES))
    assert json.loads(node.ebc("status", "--format=json").stdout)["done"]


@pytest.mark.slow
def test_neither_a_broken_drop_in_nor_an_outage_costs_the_keys(node):
    node.write(USER_DATA, GOOD)
    node.ebc()
    node.write(f"{DROP_INS}/20-typo.toml", "oops")
    node.shell_provider("35-acme-facts", "exit 1")
    node.ebc(code=1)
    assert "no user data is applied" in node.run("ebc-apply", "--phase=files", code=1).stderr
    node.run("ebc-apply", "--safe-mode")
    assert keys(node) == {PLATFORM, FLEET, OWNER} and not (node / "/etc/app.conf").exists()


@pytest.mark.parametrize("verb", ["start", pytest.param("finish", marks=pytest.mark.slow)])
def test_access_is_gathered_when_the_gather_has_saved_none(node, verb):
    node.write(USER_DATA, GOOD)
    if verb == "finish":
        begun = {"version": 1, "outcome": "unfinished", "started": "", "seconds": 0, "error": None}
        node.write(state.REPORTS["gather"], json.dumps(begun))
    assert "failed in the gather" in node.run("ebc-apply", "--safe-mode").stderr
    assert f"gather: it did not {verb}" in (node / state.SAFE_MODE).read_text()
    assert keys(node) == {PLATFORM, FLEET, OWNER}


@pytest.mark.slow
def test_only_the_image_turns_it_on(node):
    node.write(OVERRIDES, "settings.provision.safe-mode = false")
    node.write(USER_DATA, CANNOT_BE_APPLIED)
    node.ebc("rerun", code=1)
    assert not any((node / path).exists() for path in (KEYS, ACCESS, *NOTICES))
    (node / OVERRIDES).unlink()
    (node / DROP_INS / "10-image.toml").unlink()
    node.write(USER_DATA, "settings.provision.safe-mode = true")
    assert "no effect in user data" in node.ebc().stderr
    assert not (node / ACCESS).exists()


@pytest.mark.parametrize(
    "fault",
    [
        {"users": {"ops": {"shel": "/bin/sh"}}},
        {"users": {"ops": {"ssh-authorized-keys": ["two\nlines", "k"]}}},
        {"users": {"ops": {"ssh-authorized-keys": {"bad": 7}}}},
        {"users": {"no good": {}}},
        {"ssh": 7, "default-user": {"uid": "x"}},
    ],
)
def test_a_fault_in_the_images_settings_costs_only_itself(fault):
    good = {"users": {"ops": {"ssh-authorized-keys": ["k"], "sudo": True}}}
    user = saved.usable([{"provision": good}, {"provision": fault}]).provision.users["ops"]
    assert (user.ssh_authorized_keys, user.sudo) == (["k"], True)


@pytest.mark.slow
def test_the_network_of_the_user_data_stays_unless_it_cannot_be_applied(node):
    def addresses():
        text = "".join(path.read_text() for path in (node / "/etc/systemd/network").iterdir())
        return set(re.findall(r"Address=(.*)/24", text))

    add_manager(node, NETWORKD)
    lan = "network.ethernets.%s.addresses = ['192.0.2.%d/24']\n"
    node.write(
        f"{DROP_INS}/10-image.toml", IMAGE + lan % ("eth0", 1) + "network.renderer = 'networkd'"
    )
    node.write(USER_DATA, CANNOT_BE_APPLIED + lan % ("eth0", 2) + lan % ("eth1", 3))
    node.ebc()
    assert "create  /etc/systemd/network" in node.run("ebc-apply", "--phase=network").stdout
    node.run("ebc-apply", code=1)
    assert addresses() == {"192.0.2.2", "192.0.2.3"}
    node.write(USER_DATA, GOOD + lan % ("eth0", 2) + "network.ethernets.eth0.nameservers = 7")
    node.ebc("rerun", code=1)
    assert addresses() == {"192.0.2.2"}
    node.write(USER_DATA, GOOD + lan % ("eth0", 256))
    node.ebc("rerun", code=1)
    assert addresses() == {"192.0.2.1"}
    node.write(USER_DATA, GOOD + lan % ("eth0", 2) + lan % ("eth1", 3))
    node.ebc("rerun")
    assert addresses() == {"192.0.2.2", "192.0.2.3"}


@pytest.mark.slow
def test_a_platform_that_has_gone_does_not_take_the_keys_with_it(node):
    node.ebc("rerun")
    node.shell_provider("35-acme-facts", "exit 0")
    assert "gives none now" in node.ebc("rerun", code=1).stderr
    assert keys(node) == {PLATFORM, FLEET}


def test_the_stored_records_of_release_0_2_0_open(node):
    """They are of a node whose third set of user data could not be applied."""
    shutil.copytree(REPOSITORY / "tests/stored/0.2.0/recovery", (node / ACCESS).parent)
    node.write(KEYS, f"{KEY}\n")
    node.write("/etc/first", "1")
    node.write("/etc/second", "2")
    assert state.read_struct(ACCESS, SavedAccess).layers["35-acme-facts"] == {
        "platform": {"ssh-keys": [KEY]},
        "provision": {},
    }
    (node / ACCESS).unlink()
    assert given.platform_keys(given.read()) == [KEY]
    node.write(SETTINGS, "{}")
    node.run("ebc-apply")
    assert keys(node) == set()
    assert [each.name for each in given.read().leftovers()] == ["/etc/first", "/etc/second"]
