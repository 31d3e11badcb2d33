"""The host's own settings in a booted guest, judged by the programs that read them."""

import json

import pytest

from support.credentials import HASH
from support.node import USER_DATA
from support.tls import authority
from system.rig.commands import run

pytestmark = pytest.mark.long

TAG = "a \"b\" $HOME `id` \\ 'c' #é"
SETTINGS = """[settings.platform]
hostname = "web-1.example.test"
ssh-keys = [{key}]
tags.odd = {tag}
[settings.provision]
timezone = "Europe/Oslo"
locale = "nb_NO.UTF-8"
hostname.prefer-fqdn = false
hosts.own-name = true
ca-certificates = {{ trusted = [{ca}], remove-defaults = true }}
ssh = {{ password-login = false, root-keys = "refuse", delete-host-keys = true }}
users.ALL.sudo = true
users."a.b".sudo = ["ALL=(root) /usr/bin/id"]
users.plain = {{ password-hash = {hash}, expire-password = true }}
[settings.provision.files."/etc/ssh/ssh_config.d/test.conf"]
contents = "StrictHostKeyChecking no\\nLogLevel ERROR\\nIdentityFile /opt/key\\nBatchMode yes\\n"
"""
FIRST_BOOT = """
chmod 600 /opt/key
settle
section login; ssh debian@127.0.0.1 'echo $SHELL; sudo -n id -u'
section root; ssh root@127.0.0.1 id || true
section sshd; sshd -T | grep ^passwordauth
section sudo; visudo -cq; for u in ALL a.b plain; do sudo -lU $u | tail -1; done
section names; hostname; hostname -f
section clock; date -d @0 +%Z
section locale; . /etc/default/locale; LANG=$LANG date -d @0 +%A
section bundle; cat /etc/ssl/certs/ca-certificates.crt
section env; systemd-run -qP -p EnvironmentFile=/var/lib/early-boot-config/platform.env \
    printenv PLATFORM_TAG_ODD
section keys; for key in /etc/ssh/*.pub; do ssh-keygen -lf $key | cut -d' ' -f2; done
section written; cat /var/lib/early-boot-config/given.json
section plan; early-boot-config plan --format json --log-level error
section blame; echo more >>/home/debian/.ssh/authorized_keys
early-boot-config blame /home/debian/.ssh/authorized_keys
section bad; echo 'settings.provision.users.plain.sudo = "ALL=(ALL"' | ebc-apply - 2>&1 || true
"""
SECOND_BOOT = """
section started; started
section keys; for key in /etc/ssh/*.pub; do ssh-keygen -lf $key | cut -d' ' -f2; done
"""


def assert_as_planned(plan, boot):
    """The record of the boot has all but the homes and the copies of the skeleton in them."""
    written = json.loads(boot.section("written"))["paths"]
    planned = {entry["what"]: entry.get("new") for entry in plan["sections"]["paths"]}
    assert set(written) == {p for p in planned if ".ssh" in p or not p.startswith("/home/")}
    for path, record in written.items():
        if (new := planned[path]) is not None:
            assert (record["kind"], record["mode"]) == (new["kind"], int(new["mode"], 8))
    afterwards = json.loads(boot.section("plan"))
    assert not {"accounts", "paths"} & set(afterwards["sections"]), afterwards["sections"]
    assert afterwards["logins"] == plan["logins"]
    for text in ("CHANGED since: its content differs", "10-cloud.toml", "20-local-user-data"):
        assert text in boot.section("blame")


def test_a_cloud_image_comes_up_with_its_settings_and_keys_of_its_own(new_guest, node, tmp_path):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")
    private, public = ((tmp_path / name).read_text() for name in ("key", "key.pub"))
    ca = authority(tmp_path)[0]
    values = {"key": public.strip(), "tag": TAG, "ca": ca, "hash": HASH}
    files = {
        USER_DATA: SETTINGS.format(**{name: json.dumps(text) for name, text in values.items()}),
        "/opt/key": private,
        "/etc/ssh/ssh_host_ed25519_key": private,
        "/etc/ssh/ssh_host_ed25519_key.pub": public,
    }
    guest = new_guest("metal", "cloud", files=files)
    guest.systemctl("enable", "ssh.service")
    plan = json.loads(node.ebc("--root", guest.root, "plan", "--format", "json").stdout)
    boot = guest.boot(FIRST_BOOT)
    assert_as_planned(plan, boot)
    expected = {
        "login": "/bin/bash\n0",
        "root": "Log in as debian, not as root.",
        "sshd": "passwordauthentication no",
        "names": "web-1\nweb-1.example.test",
        "clock": "CET",
        "locale": "torsdag",
        "bundle": ca.strip(),
        "env": TAG,
    }
    assert {name: boot.section(name) for name in expected} == expected
    everything, one_command, nothing = boot.section("sudo").splitlines()
    assert "NOPASSWD: ALL" in everything and "/usr/bin/id" in one_command
    assert "not allowed" in nothing
    assert "users.plain.sudo is not a valid sudoers rule" in boot.section("bad")
    fingerprints = boot.section("keys").split()
    assert len(fingerprints) == 3
    assert run("ssh-keygen", "-lf", tmp_path / "key.pub").split()[1] not in fingerprints
    for text in ("logins open", "debian (1 SSH key, sudo without a password)", *fingerprints):
        assert text in boot.console

    again = guest.boot(SECOND_BOOT)
    assert again.section("started") == ""
    assert again.section("keys").split() == fingerprints
