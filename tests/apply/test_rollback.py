"""New settings that fail on a machine that was in order cost nothing."""

import json
import os
import shutil

import pytest

from ebc_core import state
from ebc_core.state.enabled_units import PRESET
from support.network import MAC, NETWORKD, add_link, add_manager, rendered
from support.node import MARKER, REPOSITORY, USER_DATA
from support.servers import Server

FIRST, SECOND, PLATFORM = (f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{x * 43} {x}" for x in "ABP")
KEYS = "/home/core/.ssh/authorized_keys"
IMAGE = """[settings.provision]
safe-mode = true
network.fallback = true
default-user = { enabled = true, name = "core" }
"""
FACTS = {"platform": {"instance-id": "i-1", "ssh-keys": [PLATFORM]}}
CANNOT_BE_APPLIED = 'files."/etc/passwd/x".contents = ""'
EARLY = 'commands.a = { run = ["true"], when = "early" }\n'


def user_data(key, address, more=""):
    return f"""[settings.provision]
users.core.ssh-authorized-keys = ["{key}"]
network.ethernets.eth0.addresses = ["{address}/24"]
files."/etc/app.conf".contents = "{address}"
{more}"""


def answer(node, name, settings):
    node.shell_provider(name, f"echo '{json.dumps({'json': settings})}'" if settings else "true")


def prepare(node):
    node.write("/etc/passwd", f"core:x:{os.getuid()}:{os.getgid()}::/home/core:/bin/sh\n")
    node.write("/etc/group", f"core:x:{os.getgid()}:\n")
    node.write("/etc/shadow", "core:*:1::::::\n")
    node.write("/etc/early-boot-config/user-data.d/10-image.toml", IMAGE)
    add_manager(node, NETWORKD)
    answer(node, "35-acme-facts", FACTS)
    node.link_providers("05-local-drop-ins", "20-local-user-data")


@pytest.fixture
def healthy(node):
    prepare(node)
    node.write(USER_DATA, user_data(FIRST, "192.0.2.7"))
    node.ebc("boot")
    return node


def way_in(node):
    return rendered(node), (node / KEYS).read_text(), (node / "/etc/app.conf").read_text()


@pytest.mark.slow
def test_a_download_is_tried_once_and_before_anything_changes(healthy):
    before, settings, pages = way_in(healthy), healthy.settings(), {}
    network_file = next((healthy / "/etc/systemd/network").iterdir())
    inode = network_file.stat().st_ino
    with Server(lambda request: pages.pop(request.path, (404, ""))) as server:
        more = f'files."/etc/new".contents.source = "{server.url}/new"'
        healthy.write(USER_DATA, user_data(SECOND, "192.0.2.8", more))
        assert "404" in healthy.ebc("rerun", code=1).stderr
        assert (way_in(healthy), healthy.settings()) == (before, settings)
        assert network_file.stat().st_ino == inode and not (healthy / state.SAFE_MODE).exists()
        said = healthy.ebc("status", code=1).stdout
        assert "404" in said and "network: not applied" in said
        assert (healthy / MARKER).exists() and (healthy / state.APPLIED).exists()

        pages["/new"] = (200, "served once")
        healthy.ebc("rerun")
    assert (healthy / "/etc/new").read_text() == "served once" and SECOND in way_in(healthy)[1]
    assert not state.files_in(state.IN_FORCE)
    healthy.ebc("status")


@pytest.mark.parametrize("commands", [["rerun"], [None, "boot"]])
def test_a_failure_after_the_new_network_brings_the_old_one_back(healthy, commands):
    before = way_in(healthy)
    healthy.write(USER_DATA, user_data(SECOND, "192.0.2.8", EARLY + CANNOT_BE_APPLIED))
    for command in commands:
        healthy.ebc(*filter(None, [command]), code=1 if command else 0)
    assert way_in(healthy) == before and not (healthy / state.SAFE_MODE).exists()
    said = healthy.ebc("status", code=1).stdout
    assert "network: undone" in said and "early: applied" in said and "files: not applied" in said


def test_ebc_apply_by_hand_keeps_the_new_settings_for_another_try(healthy):
    before = way_in(healthy)
    more = 'files."/srv/a/b".contents = ""\n' + EARLY
    healthy.write(USER_DATA, user_data(SECOND, "192.0.2.8", more))
    blocker = healthy.write("/srv/a", "")
    healthy.ebc()
    healthy.run("ebc-apply", code=1)
    assert way_in(healthy) == before and not (healthy / state.SAFE_MODE).exists()
    blocker.unlink()
    healthy.run("ebc-apply")
    assert "192.0.2.8" in str(way_in(healthy)[0]) and SECOND in way_in(healthy)[1]


@pytest.mark.parametrize(
    "now",
    [
        None,
        {"platform": {"name": "acme"}},
        {"platform": {"instance-id": "i-1"}},
        {"platform": {"instance-id": "i-1", "ssh-keys": ["<html>Bad Gateway</html>"]}},
    ],
)
@pytest.mark.slow
def test_a_platform_that_answers_with_nothing_or_nonsense_takes_no_key(healthy, now):
    before = way_in(healthy)
    answer(healthy, "35-acme-facts", now)
    assert "35-acme-facts: it gave this machine's" in healthy.ebc("rerun", code=1).stderr
    assert way_in(healthy) == before


def test_user_data_that_falls_silent_takes_no_key(healthy):
    users = {"core": {"ssh-authorized-keys": [SECOND]}}
    answer(healthy, "40-acme", {"provision": {"users": users}})
    healthy.ebc("rerun")
    answer(healthy, "40-acme", None)
    assert "40-acme: it gave this machine's logins" in healthy.ebc("rerun", code=1).stderr
    assert SECOND in way_in(healthy)[1]


@pytest.mark.parametrize(
    ("sample", "said", "key"),
    [
        ("being-replaced", "have not been applied", FIRST),
        ("rolled-back", "network: undone", FIRST),
        ("safe-mode", "safe mode", SECOND),
        ("unsaved", "not been gathered", SECOND),
    ],
)
def test_what_release_0_3_0_stored_after_a_failure_opens(node, sample, said, key):
    shutil.copytree(REPOSITORY / "tests/stored/0.3.0" / sample, node.root, dirs_exist_ok=True)
    prepare(node)
    assert said in node.ebc("status", code=1).stdout and key in (node / KEYS).read_text()
    node.write(USER_DATA, "oops")
    node.ebc("rerun", code=1)
    assert key in (node / KEYS).read_text()
    node.write(USER_DATA, user_data(PLATFORM, "192.0.2.9"))
    node.ebc("rerun")
    assert (node / KEYS).read_text().split("\n") == [PLATFORM, ""]
    assert node.ebc("status").stdout.startswith("ok")


STATIC = """files."/etc/systemd/network/05-own.network".contents = '''
[Match]
Name=eth0
[Network]
Address=192.0.2.7/24'''
files."/etc/sudoers.d/extra".contents = "eve ALL=(ALL) ALL\\n"
"""
LOGIN = f'[settings.provision]\nusers.core.ssh-authorized-keys = ["{FIRST}"]\n'


def is_on_dhcp_alone(node):
    names = [path.name for path in (node / "/etc/systemd/network").iterdir()]
    has_sudo = (node / "/etc/sudoers.d/extra").exists()
    return names == ["10-early-boot-config-fallback.network"] and not has_sudo


@pytest.mark.parametrize("flaw", ["", "oops"])
@pytest.mark.slow
def test_network_and_sudo_files_that_are_no_longer_given_go_and_the_fallback_returns(node, flaw):
    prepare(node)
    add_link(node, "eth0", MAC)
    node.write(USER_DATA, LOGIN + STATIC + flaw)
    node.ebc("boot", code=1 if flaw else 0)
    assert not rendered(node)
    node.write(USER_DATA, LOGIN)
    node.ebc("rerun")
    assert is_on_dhcp_alone(node)


def test_a_file_of_the_image_or_one_that_was_edited_is_not_taken_back(node):
    prepare(node)
    images = node.write("/etc/sudoers.d/extra", "ops ALL=(ALL) ALL\n")
    node.write(USER_DATA, LOGIN + STATIC + 'files."/etc/sudoers.d/extra".overwrite = true')
    node.ebc("boot")
    edited = node.write("/etc/systemd/network/05-own.network", "[Match]\nName=eth1\n")
    node.write(USER_DATA, LOGIN)
    node.ebc("rerun")
    assert images.exists() and edited.exists()


def test_the_network_and_login_files_of_failed_settings_are_undone(node):
    prepare(node)
    add_link(node, "eth0", MAC)
    sshd = node.write("/etc/ssh/sshd_config", "Port 22\n", 0o640)
    node.write(USER_DATA, LOGIN)
    node.ebc("boot")
    closed = 'files."/etc/ssh/sshd_config" = { contents = "AllowUsers eve", overwrite = true }\n'
    with Server(
        lambda request: (404, "")
    ) as server:  # This shows only after the files are written.
        no_key = f'[settings.provision]\nusers.core.ssh-import-ids = ["{server.url}"]\n'
        node.write(USER_DATA, f"{no_key}default-user.enabled = false\n{closed}{STATIC}")
        node.ebc("rerun", code=1)
    assert "files: partly applied" in node.ebc("status", code=1).stdout
    assert (sshd.read_text(), sshd.stat().st_mode & 0o777) == ("Port 22\n", 0o640)
    assert is_on_dhcp_alone(node) and FIRST in (node / KEYS).read_text()


def test_access_that_was_given_before_a_reset_is_taken_back_after_it(healthy):
    healthy.ebc("reset")
    healthy.write(USER_DATA, "settings.provision.default-user.enabled = false")
    healthy.ebc("boot")
    assert (healthy / KEYS).read_text() == ""


def test_in_safe_mode_too_a_silent_platform_takes_no_key(node):
    prepare(node)
    node.write(USER_DATA, "oops")
    node.ebc("boot", code=1)
    answer(node, "35-acme-facts", None)
    node.write(USER_DATA, LOGIN)
    for _ in range(2):
        assert "gives none now" in node.ebc("rerun", code=1).stderr
        assert PLATFORM in (node / KEYS).read_text()


def test_status_still_watches_the_enabled_units_after_safe_mode_and_after_another_file(node):
    prepare(node)
    node.write(USER_DATA, "oops")
    node.ebc("boot", code=1)
    node.write(USER_DATA, f'{LOGIN}units."{NETWORKD}".enabled = true')
    node.ebc("rerun")
    node.run("ebc-apply", node.write("/other.toml", 'settings.motd = "hi"'))
    assert f"enable {NETWORKD}" in (node / PRESET).read_text()
