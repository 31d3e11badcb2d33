"""`seal` on a scratch root. Removing a user needs root, and is in the system tests."""

import json
import os

import pytest

from support.network import NETWORKD, add_manager
from support.node import USER_DATA
from support.snapshot import snapshot

PLATFORM, FLEET = (f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{x * 43} {x}" for x in "PF")
KEYS, STATE = "/home/core/.ssh/authorized_keys", "/var/lib/early-boot-config"
GONE = (
    *("/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_rsa_key.pub", "/var/lib/dbus/machine-id"),
    *("/var/lib/systemd/random-seed", "/var/log/early-boot-config/commands.log"),
    *("/etc/shadow-", "/etc/early-boot-config/mount-secrets/0123"),
    *("/var/lib/cloud/seed/nocloud/meta-data", f"{STATE}/disks.json", f"{STATE}/once/early/x.json"),
)
KEPT = {
    "/etc/ssh/ssh_host_notes": "",
    "/etc/systemd/network/10-own.network": "[Match]\n",
    "/home/core/.ssh/id_rsa": "-----BEGIN OPENSSH PRIVATE KEY-----\n",
    "/etc/kubernetes/admin.conf": "",
    "/local/user-data-overrides.toml": "settings.cluster.token = 'CANARY'",
}


@pytest.fixture
def booted(node):
    passwd = f"root:x:0:0::/root:/bin/sh\ncore:x:{os.getuid() or 9}:9::/home/core:/bin/sh\n"
    node.write("/etc/passwd", passwd)
    node.write("/etc/shadow", "root:!$6$CANARY:1::::::\ncore:*:1::::::\nguest::1::::::\n")
    node.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n", 0o444)
    node.write(KEYS, f"{FLEET}\r\n# {FLEET}\n{PLATFORM}\n", 0o600)
    node.write("/root/.ssh/authorized_keys", f'restrict,command="exit 1" {PLATFORM[:-1]}other')
    add_manager(node, NETWORKD)
    network = "settings.provision.network.ethernets.eth0.addresses = ['192.0.2.7/24']"
    node.write(USER_DATA, f"settings.platform.ssh-keys = ['{PLATFORM}']\n{network}")
    node.ebc("rerun", "--variant=metal")
    for path, text in (dict.fromkeys(GONE, "x") | KEPT).items():
        node.write(path, text)
    return node


def test_the_identity_goes_and_what_is_left_is_named(booted):
    node, before = booted, snapshot(booted.root)
    planned = node.ebc("seal", "--dry-run", "--format=json", code=1)
    assert "nothing is enabled that makes new host keys" in planned.stderr
    assert snapshot(node.root) == before
    done = node.ebc("seal", "--format=json", code=1).stdout
    assert json.loads(done) == json.loads(planned.stdout) | {"dry_run": False}
    assert "CANARY" not in done

    assert not any((node / path).exists() for path in (*GONE, USER_DATA))
    assert all((node / path).read_text() == text for path, text in KEPT.items())
    assert os.listdir(node / "/etc/systemd/network") == ["10-own.network"]
    assert (node / "/etc/machine-id").read_text() == ""
    assert (node / KEYS).read_bytes().decode() == f"{FLEET}\r\n# {FLEET}\n"
    assert (node / KEYS).stat().st_mode & 0o777 == 0o600
    files = [path for path in node.root.rglob("*") if path.is_file()]
    assert not any(PLATFORM.split()[1] in path.read_text() for path in files)
    assert [(each["kind"], each["what"]) for each in json.loads(done)["left"]] == [
        ("SSH key", "core: SHA256:UnaPFMglArmuVyv4/0dhJn8L3VB8N2X4YtMrOoRv6gU F"),  # By ssh-keygen.
        ("password", "root (locked)"),
        ("password", "guest (empty)"),
        ("private key", "/home/core/.ssh/id_rsa"),
        ("cluster secret", "/etc/kubernetes/admin.conf"),
        ("cluster secret", "in the settings of /local/user-data-overrides.toml"),
    ]
    meant = ("--keep-user=core", "--keep=/home/core/.ssh", "--keep=/etc/kubernetes/admin.conf")
    assert node.ebc("seal", *meant).stdout.startswith("Removed:\n  nothing\n")


@pytest.mark.slow
def test_the_platforms_keys_are_still_known_after_a_reset(booted):
    booted.ebc("reset")
    assert booted.ebc("seal", code=1).stdout.count("platform key") == 2
    assert PLATFORM not in (booted / KEYS).read_text()


@pytest.mark.parametrize(
    "option, reason",
    [
        ("--remove-user=pakcer", "there is no user"),
        ("--remove-user=root", "has uid 0"),
        ("--keep-user=pakcer", "there is no user"),
        ("--keep=/etc/app.evn", "no absolute path on this disk"),
    ],
)
def test_a_wrong_name_is_refused_before_anything_goes(node, option, reason):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    key = node.write("/etc/ssh/ssh_host_rsa_key", "x")
    assert reason in node.ebc("seal", option, code=1).stderr
    assert key.exists()


def test_a_damaged_journal_is_named_before_anything_goes(node):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/root/.ssh/authorized_keys", PLATFORM)
    node.write(f"{STATE}/platform-keys.json", json.dumps({"version": 1, "keys": [PLATFORM]}))
    node.write(f"{STATE}/applied.json", '{"version": 1, "paths": {"/etc/x": 5}, "pending": []}')
    assert "applied.json is damaged; restore or remove it" in node.ebc("seal", code=1).stderr
    assert (node / "/root/.ssh/authorized_keys").read_text() == PLATFORM
