"""`seal` leaves nothing or fails, with the real shadow tools."""

import json
import re
import shutil

import pytest

from ebc_core import state
from ebc_core.runtime import files
from support.credentials import hash_with
from support.kills import killed_runs
from support.node import USER_DATA, Node

BUILD, FLEET = (f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{x * 43} {x}" for x in "BF")
PRIVATE = "-----BEGIN OPENSSH PRIVATE KEY-----\nCANARY\n"
IMAGE = f"""[settings.provision]
users.ops = {{ ssh-authorized-keys = ["{FLEET}"], sudo = true, groups = ["adm"] }}
files."/etc/fleet.env" = {{ contents = "FLEET=1", mode = 0o600 }}
"""
BUILDER = f"""[settings.provision]
users.builder = {{ ssh-authorized-keys = ["{BUILD}"], sudo = true, groups = ["adm"] }}
users.ops.password-hash = "{hash_with("CANARY")}"
[settings.provision.files]
"/root/.aws/credentials" = {{ contents = "CANARY", mode = 0o600 }}
"/root/.ssh/authorized_keys" = {{ contents = "{BUILD}", mode = 0o600 }}
"/srv/app.env" = {{ contents = "DB=CANARY", mode = 0o640, defer = true }}
"/etc/sssd.conf".mode = 0o600
"/etc/app.conf".contents = "public"
"""


@pytest.fixture(autouse=True)
def image(node):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\nadm:x:4:\n")
    node.write("/etc/shadow", "root:*:1::::::\n", 0o600)
    node.write("/etc/sssd.conf", "the image's")
    node.write("/etc/early-boot-config/user-data.d/fleet.toml", IMAGE)
    node.write("/etc/early-boot-config/identities/age", "AGE-SECRET-KEY-1")
    node.link_providers("05-local-drop-ins", "20-local-user-data")


def build(node, user_data=BUILDER):
    node.write(USER_DATA, user_data)
    node.ebc("rerun")


def holders(node):
    """The files that hold something of the build's."""
    found = (path for path in node.root.rglob("*") if path.is_file() and not path.is_symlink())
    signs = (b"CANARY", BUILD.split()[1].encode())
    return {f"/{x.relative_to(node.root)}" for x in found if any(map(x.read_bytes().count, signs))}


def unmeant(node, *options):
    done = node.ebc("seal", "--format=json", *options, code=None)
    found = [each["path"] for each in json.loads(done.stdout)["left"] if not each["meant"]]
    assert done.returncode == bool(found)
    return found


def test_what_the_user_data_gave_goes_and_the_images_own_stays(node):
    build(node)
    assert unmeant(node) == unmeant(node) == [] and not holders(node)
    assert [x.name for x in (node / "/etc/sudoers.d").iterdir()] == ["90-early-boot-config-ops"]
    assert "adm:x:4:ops\n" in (node / "/etc/group").read_text()
    assert FLEET in (node / "/home/ops/.ssh/authorized_keys").read_text()
    assert all((node / f"/etc/{x}").exists() for x in ("fleet.env", "sssd.conf", "app.conf"))
    assert (node / "/etc/early-boot-config/identities/age").exists()


def test_what_is_kept_stays_whole(node):
    build(node)
    assert unmeant(node, "--keep-user=builder", "--keep=/srv/") == []
    assert {"/srv/app.env", "/home/builder/.ssh/authorized_keys"} <= holders(node)
    assert "builder" in (node / "/etc/group").read_text().splitlines()[1]
    assert (node / "/etc/sudoers.d/90-early-boot-config-builder").exists()
    assert unmeant(node) == ["/home/builder/.ssh/authorized_keys"]


def test_a_secret_that_cannot_be_removed_fails_each_run(node):
    node.write("/etc/ssh/sshd_config", "HostKey /etc/ssh/keys/own\nHostKey /opt/host_key\n")
    build(node, f'{BUILDER}"/etc/old.env" = {{ append = ["CANARY"], mode = 0o600 }}')
    node.write("/etc/old.env", "and by hand", 0o600)
    node.write(state.SETTINGS, json.dumps({"cluster": {"pki-dir": "/srv/pki"}}))
    keys = ("/etc/app/tls.key", "/opt/host_key", "/srv/pki/ca.key", "/etc/early-boot-config/pki/k")
    for path in (*keys, "/etc/ssh/keys/own"):
        node.write(path, PRIVATE)
    left = ["/etc/app/tls.key", "/etc/early-boot-config/pki", "/etc/old.env", keys[1], "/srv/pki"]
    assert sorted(unmeant(node)) == sorted(unmeant(node)) == left
    assert not (node / "/etc/ssh/keys/own").exists()
    assert unmeant(node, *(f"--keep={path}" for path in left)) == []


def test_a_secret_that_the_image_only_refers_to_goes(node):
    node.write("/etc/credstore/db", "CANARY")
    given = 'files."/srv/db".contents.source = "credential:db"'
    node.write("/etc/early-boot-config/user-data.d/fleet.toml", IMAGE + given)
    build(node)
    assert unmeant(node) == [] and holders(node) == {"/etc/credstore/db"}
    build(node)
    assert "/srv/db" in holders(node)


def test_sudo_a_network_and_an_authority_go_although_they_came_as_files(node):
    node.write("/etc/sudoers", own := "root ALL=(ALL) ALL\n@includedir /etc/sudoers.d\n")
    node.write("/etc/sudoers.d/builder", "# The user data replaces this.\n")
    node.write("/etc/ssh/sshd_config", "Match all\nTrustedUserCAKeys /etc/ssh/ca.pub\n")
    build(
        node,
        f"""{BUILDER}"/etc/sudoers".append = ["builder ALL=(ALL) ALL # CANARY\\n"]
        "/etc/sudoers.d/builder".contents = "builder ALL=(ALL) /bin/CANARY\\n"
        "/etc/systemd/network/05.network".contents = "[Match]\\nName=CANARY\\n"
        "/etc/ssh/ca.pub".contents = "{BUILD}"
        """,
    )
    planned = node.ebc("seal", "--dry-run", "--keep-user=builder").stdout
    assert "sudo" not in planned.replace(str(node.root), "")
    assert unmeant(node) == [] and not holders(node)
    assert (node / "/etc/sudoers").read_text() == own
    node.write("/etc/ssh/sshd_config", "TrustedUserCAKeys /etc/ssh/by-hand.pub\n")
    node.write("/etc/ssh/by-hand.pub", BUILD)
    assert unmeant(node) == ["/etc/ssh/by-hand.pub"]


def test_a_login_to_a_repository_or_a_service_fails_it(node):
    build(node)
    logins = {
        "/etc/apt/apt.conf.d/94early-boot-config": 'Acquire::http::Proxy "http://a:b@proxy";',
        "/etc/apt/sources.list.d/own.list": "deb https://a:b@example.com/ stable main",
        "/etc/landscape/client.conf": "[client]\nregistration_key = b",
        "/etc/yum.repos.d/own.repo": "[own]\npassword=b",
        "/var/lib/puppet/ssl/private_keys/node.pem": PRIVATE,
        "/var/lib/ubuntu-advantage/private/machine-token.json": '{"machineToken": "b"}',
    }
    for path, text in logins.items():
        node.write(path, text, 0o600)
    assert sorted(unmeant(node)) == list(logins)
    for path in logins:
        node.write(path, "deb https://example.com/ stable main" * ("/var/" not in path), 0o600)
    assert unmeant(node) == []


def test_a_clone_can_write_a_file_of_keys_that_must_not_be_overwritten(node):
    user_data = BUILDER.replace(f'"{BUILD}", mode', f'"{BUILD}", overwrite = false, mode')
    build(node, user_data)
    assert unmeant(node) == [] and not holders(node)
    build(node, user_data)
    assert "/root/.ssh/authorized_keys" in holders(node)


def test_a_password_in_etc_cloud_is_listed(node):
    switch = "settings.provision.cloud-init-interface = true"
    node.write("/etc/early-boot-config/user-data.d/x.toml", switch)
    node.write("/etc/cloud/cloud.cfg", "system_info: {default_user: {lock_passwd: true}}")
    node.write("/etc/cloud/cloud.cfg.d/99.cfg", "datasource: {None: {userdata_raw: 'passwd: x'}}")
    assert re.findall(r"/etc/cloud/\S+", node.ebc("seal").stdout) == [
        "/etc/cloud/cloud.cfg.d/99.cfg"
    ]


def test_it_is_refused_beside_the_commands(node):
    build(node)
    before = holders(node)
    with files.lock(str(node / state.STEPS / "commands")):
        assert "commands phase is still running" in node.ebc("seal", code=1).stderr
    assert holders(node) == before


def test_the_remains_of_cloud_init_go(node):
    hashed, instance = hash_with("CANARY"), "/var/lib/cloud/instances/i-1"
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\ndebian:x:9:9::/home/debian:/bin/sh\n")
    node.write("/etc/shadow", f"root:*:1::::::\ndebian:{hashed}:1::::::\n")
    config = (
        f"password: '{hashed}'\nwrite_files: [{{path: /a, content: CANARY, permissions: '0600'}}]"
    )
    node.write(f"{instance}/cloud-config.txt", f"#cloud-config\n\n# from 1 files\n---\n{config}\n")
    node.write(f"{instance}/obj.pkl", b"\x80\x04" + BUILD.encode())
    node.write("/a", "CANARY", 0o600)
    node.write("/home/debian/.ssh/authorized_keys", BUILD)
    node.write("/root/.ssh/authorized_keys", f'command="echo Please login" {BUILD}')
    node.write("/etc/fstab", "a / ext4 rw\n/dev/CANARY /mnt auto nofail,comment=cloudconfig 0 2\n")
    node.write("/etc/sudoers.d/90-cloud-init-users", "# CANARY\ndebian ALL=(ALL) NOPASSWD:ALL\n")
    for path in ("/etc/netplan/50-cloud-init.yaml", "/var/log/cloud-init-output.log"):
        node.write(path, "CANARY")
    script = node.write("/var/lib/cloud/scripts/per-boot/own", "")
    assert unmeant(node) == [] and not holders(node)
    assert script.exists() and (node / "/etc/fstab").read_text() == "a / ext4 rw\n"


@pytest.mark.parametrize("step", [9, pytest.param(1, marks=pytest.mark.long)])
def test_the_same_command_finishes_after_a_kill(node, tmp_path, step):
    def copy(number):
        return Node(shutil.copytree(node.root, tmp_path / f"copy-{number}", symlinks=True))

    build(node)
    command = ("early-boot-config", "seal", "--remove-user=builder")
    for killed in killed_runs(copy, *command, step=step):
        killed.run(*command)
        assert not holders(killed) and "builder" not in (killed / "/etc/passwd").read_text()
        assert not (killed / state.GATHERED).exists()


def test_only_one_of_the_commands_may_seal_beside_them(machine):
    seal = "early-boot-config seal"
    script = f"touch /began; until [ -e /go ]; do sleep 0.05; done; {seal} >/sealed || true"
    machine.provision(f'commands.last.script = "{script}"')
    printed = machine.sh(
        f"""early-boot-config --variant metal boot &
        until [ -e /began ]; do sleep 0.05; done; {seal}; touch /go; wait"""
    )
    assert printed.count("commands phase is still running") == 1
    assert USER_DATA in (machine / "/sealed").read_text()
    assert not any((machine / path).exists() for path in (state.SETTINGS, state.GATHERED))
