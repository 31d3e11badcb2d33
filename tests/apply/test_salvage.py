"""What safe mode takes from user data that has failed, and what it must not."""

import gzip
import json
import os
import re

import pytest

from ebc_core import state
from ebc_core.settings import by_name
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.salvage.reading import salvage
from support.credentials import HASH
from support.network import NETWORKD, add_manager
from support.node import USER_DATA

A, B, PLATFORM = (f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{x * 43} {x}" for x in "ABP")
RULE = "ALL=(ALL) NOPASSWD:ALL"
ALICE = f"users:\n  - name: alice\n    sudo: {RULE}\n    ssh_authorized_keys:\n      - {A}\n"
BOB = f"    ssh_authorized_keys:\n      - {B}\n"
TOML = f'[settings.provision.users.alice]\nssh-authorized-keys = ["{A}"]\n'
TOML_BOB = f'[settings.provision.users.bob]\nssh-authorized-keys = ["{B}"]\n'
COMMAND = "[settings.provision.commands.x]\n"
PASSWD = f'"passwd": {{"users": [{{"name": "alice", "sshAuthorizedKeys": ["{A}"]}}]}}'
IGNITION = '{"ignition": {"version": "3.4.0"}, '
MIME = "Content-Type: multipart/mixed; boundary=B\n\n"
CC = "#cloud-config\n"


def keys_by_user(data):
    data = data.encode() if isinstance(data, str) else data
    provision = salvage({Origin(): {"user-data": data}}, fetch=False).get("provision", {})
    users = provision.get("users", {}) | {"default": provision.get("default-user", {})}
    keys = {
        name: by_name.members(("keys",), x.get("ssh-authorized-keys", []))
        for name, x in users.items()
    }
    assert "password" not in json.dumps(provision) and "commands" not in provision
    return {name: own for name, own in keys.items() if own}


@pytest.mark.parametrize(
    "data",
    [
        f"{CC}{ALICE}runcmd: [echo note: done]\n",
        f"{CC}runcmd:\n  - echo a: b: c\n{ALICE}",
        f'{CC}runcmd:\n  - "echo hi\n{ALICE}',
        f"{CC}runcmd: [a, b\n{ALICE}snap: {{a: b}}\n",
        f"{CC}runcmd:\n\t- x\n{ALICE}".replace("\n", "\r\n"),
        f"\ufeff{CC}{ALICE}    uid: many\n    plain_text_passwd: x\n    lock_passwd: false\n",
        f"{CC}{ALICE}    gecos: Alice: admin\n  - name:bob\n",
        f"{CC}{ALICE}      - {B} me: laptop\n",
        f"{CC}{ALICE}  - name: no good\n{BOB}",
        f"{CC}x: &k [{A}]\nruncmd: ]\nusers: [{{name: alice, ssh_authorized_keys: *k}}]\n",
        f"{CC}{ALICE}users:\n  - name: bob\n",
        f"# cloud-confg\n{ALICE}",
        f"{CC}# caf\xe9\n{ALICE}".encode("latin-1"),
        gzip.compress(f"{CC}{ALICE}runcmd: ]".encode()),
        f"## template: jinja\n{CC}runcmd:\n  - docker ps --format {{{{.Names}}}}\n{ALICE}",
        f"{COMMAND}run = [echo]\n{TOML}",
        f'{COMMAND}run = ["echo"\n{TOML}shell = /bin/sh\npassword-hash = "{HASH}"\n',
        f'{COMMAND}script = "echo\n{TOML}',
        f'{TOML}{COMMAND}script = """\necho\n',
        f'{IGNITION}"systemd": {{"units": [{{"name": 7,}}]}}, {PASSWD},}}',
        f'{IGNITION}"kernelArguments": {{"shouldExist": ["a"]}} {PASSWD}, "storage": {{"fi',
        f'{{"settings": {{"provision": {{"users": {{"alice": '
        f'{{"ssh-authorized-keys": ["{A}"]}}}}, x',
        f"{MIME}--B\nContent-Transfer-Encoding: base64\n\n*\n--B\n\n{CC}{ALICE}--B--\n",
        f"{MIME}--B\n\n{TOML}\n--B\n\n{CC}runcmd: [\n",
        f"{MIME}--B\n\n{CC}{ALICE}runcm",
    ],
)
def test_a_fault_elsewhere_costs_no_key(data):
    assert keys_by_user(data) == {"alice": [A]}


@pytest.mark.parametrize(
    "data",
    [
        f"{CC}{ALICE}    name: bob\n{BOB}",
        f"{CC}{ALICE}  -name: bob\n{BOB}",
        f"{CC}users:\n  - name: alice\n    shell: /bin/sh\n   - name: bob\n{BOB}",
        f"{CC}users:\n  - name: alice\n    groups: [a]\n  name: bob\n{BOB}",
        f"{CC}users:\n  - name: alice\n    groups: [a]\n  name bob\n{BOB}",
        f"{CC}users:\n  - name: bob: x\n{BOB}",
        f"{CC}users:\n  - nmae: bob\n{BOB}",
        f"{CC}users:\n  - name bob\n{BOB}",
        f"{CC}users:\n  - name:bob\n{BOB}",
        f"{CC}user: {{name: bob\nssh_authorized_keys: [{B}]\n",
        f"{CC}user: no good\nssh_authorized_keys: [{B}]\n",
        f"{CC}runcmd:\n  - |\n    cat <<EOF >/x\nssh_authorized_keys:\n  - {B}\na: b\nEOF\n",
        f'{CC}x: ]\nruncmd:\n  - "echo\nssh_authorized_keys:\n  - {B}\na: b"\n',
        f"{CC}x: ]\nwrite_files:\n  - path: /root/.ssh/authorized_keys\n    content: {B}\n",
        f"## template: jinja\n{CC}{{% if no %}}\nssh_authorized_keys: [{B}]\n{{% endif %}}\n{{{{",
        f"#!/bin/sh\ncat <<EOF\n{CC}ssh_authorized_keys: [{B}]\nEOF\n",
        TOML + TOML_BOB.replace("bob]", "bob"),
        "[settings.provision.users.alice]\n" + TOML_BOB.removeprefix("["),
        f'[settings.provision.users.alice]\nbob = {{\nssh-authorized-keys = ["{B}"]\n}}\n',
        f'x = y\n{COMMAND}script = """\n{TOML_BOB}"""\n',
        f'{COMMAND}script = """\n[settings.provision.files.a]\ncontents = """\n{TOML_BOB}"""\n',
        f'{COMMAND}script = "cat\n{TOML_BOB}"\n',
        f'[settings.provision.default-user]\nname = bob\nssh-authorized-keys = ["{B}"]\n',
        f'{IGNITION}"passwd": {{"users": [{{"name": "alice", "name": "bob", '
        f'"sshAuthorizedKeys": ["{B}"]}}]}}}}',
    ],
)
def test_a_key_whose_user_is_in_doubt_is_given_to_nobody(data):
    assert B not in json.dumps(keys_by_user(data))


CORE = f"{CC}users:\n  - name: core\n    sudo: {RULE}\n    ssh_authorized_keys: [{A}]\n"
TYPO = "runcmd:\n  - echo a: b: c\n"
IMAGE = "/etc/early-boot-config/user-data.d/10-image.toml"


@pytest.fixture
def machine(node):
    ids = f"{os.getuid()}:{os.getgid()}"
    users = "".join(f"{name}:x:{ids}::/home/{name}:/bin/sh\n" for name in ("core", "usual"))
    node.write("/etc/passwd", users)
    node.write("/etc/group", f"core:x:{os.getgid()}:\n")
    node.write("/etc/shadow", "core:*:1::::::\nusual:!*:1::::::\n")
    default = 'default-user = { enabled = true, name = "usual" }'
    node.write(IMAGE, f"[settings.provision]\nsafe-mode = true\n{default}\n")
    facts = json.dumps({"json": {"platform": {"ssh-keys": [PLATFORM]}}})
    node.shell_provider("35-acme-facts", f"echo '{facts}'")
    node.link_providers("05-local-drop-ins", "20-local-user-data")
    return node


def installed(node):
    files = (node / "/home").glob("*/.ssh/authorized_keys")
    return {path.parts[-3]: keys for path in files if (keys := path.read_text().splitlines())}


@pytest.mark.parametrize(
    "fault", [TYPO, "fan: {config: a}\n", "write_files: [{path: /etc/passwd/x}]\n"]
)
def test_the_owner_gets_in_with_the_user_datas_key_sudo_and_network(machine, fault):
    add_manager(machine, NETWORKD)
    network = "network: {version: 2, ethernets: {eth0: {addresses: [192.0.2.7/24]}}}\n"
    machine.write(USER_DATA, f"{CORE}    passwd: {HASH}\n{fault}{network}")
    assert "SAFE MODE" in machine.ebc("boot", code=1).stderr
    assert installed(machine) == {"core": [A]}
    assert RULE in (machine / "/etc/sudoers.d/90-early-boot-config-core").read_text()
    assert HASH not in (machine / "/etc/shadow").read_text() + (machine / state.ACCESS).read_text()
    files = (machine / "/etc/systemd/network").iterdir()
    assert "Address=192.0.2.7/24" in "".join(path.read_text() for path in files)


def test_includes_that_answer_count_beside_one_that_fails(machine):
    machine.write("/srv/users", CORE)
    machine.write(USER_DATA, "#include\n/srv/absent\n/srv/users\n")
    machine.ebc("boot", code=1)
    assert installed(machine) == {"core": [A]}


def test_a_nocloud_seed_gives_its_key_and_network_although_both_other_files_are_broken(machine):
    add_manager(machine, NETWORKD)
    machine.link_providers("35-nocloud-facts", "40-nocloud")
    seed = "/var/lib/cloud/seed/nocloud"
    machine.write(f"{seed}/meta-data", "instance-id: [")
    machine.write(f"{seed}/user-data", f"{CC}ssh_authorized_keys: [{A}]\nruncmd: [echo note: done]")
    network = "{version: 2, ethernets: {eth0: {addresses: [192.0.2.7/24]}}}"
    machine.write(f"{seed}/network-config", network)
    machine.ebc("boot", code=1)
    assert installed(machine)["usual"] == [A, PLATFORM]
    files = (machine / "/etc/systemd/network").iterdir()
    assert "Address=192.0.2.7/24" in "".join(path.read_text() for path in files)


def test_any_provider_can_hand_over_what_it_could_read(machine):
    user = {"ssh-authorized-keys": [A], "password-hash": HASH}
    line = json.dumps({"salvaged": {"provision": {"users": {"core": user}}}})
    machine.shell_provider("40-acme", f"echo '{line}'; exit 1")
    machine.ebc("boot", code=1)
    assert installed(machine) == {"core": [A], "usual": [PLATFORM]}
    assert HASH not in (machine / "/etc/shadow").read_text()


def test_without_a_usable_key_the_platforms_is_installed_until_a_boot_succeeds(machine):
    machine.write(USER_DATA, CORE.replace(A, A[:50]))
    assert "none is usable" in machine.ebc("boot", code=1).stderr
    assert installed(machine)["usual"] == [PLATFORM]
    machine.ebc("status", code=1)
    machine.write(USER_DATA, CORE)
    machine.ebc("boot")
    assert installed(machine) == {"core": [A]}


def test_a_machine_without_any_key_is_in_order(machine):
    machine.write(USER_DATA, f"{CC}users: []\n")
    machine.ebc("boot")
    assert installed(machine) == {}


@pytest.mark.parametrize("safe_mode", ["true", "false"])
@pytest.mark.parametrize("deletes", [True, False])
def test_failed_user_data_decides_on_the_host_keys(machine, safe_mode, deletes):
    machine.write(
        IMAGE, f"[settings.provision]\nsafe-mode = {safe_mode}\nssh.delete-host-keys = true"
    )
    key = machine.write("/etc/ssh/ssh_host_dsa_key", "the image's")
    machine.write(USER_DATA, f"{CC}{TYPO}ssh_deletekeys: {deletes}\n")
    machine.ebc("boot", code=1)
    assert key.exists() != deletes


def test_the_owner_gets_in_although_no_record_can_be_written(machine):
    for path in (state.ACCESS, state.GIVEN, state.APPLY_JOURNAL, state.SAFE_MODE):
        folder, name = os.path.split(path)
        (machine / f"{folder}/.{name}.ebc-new").mkdir(parents=True)  # In the way of each write.
    machine.write(USER_DATA, CORE)
    assert "full or read-only" in machine.ebc("boot", code=1).stderr
    assert installed(machine) == {"core": [A]}


def test_an_expired_account_is_open_for_as_long_as_safe_mode_lasts(machine):
    shadow = machine.write("/etc/shadow", "core:*:1:::::5:\nusual:!*:1::::::\n")
    machine.tool("chage", f'sed -i "/^core/s/[0-9]*:$/${{3#*=}}:/" {shadow}')
    machine.write(USER_DATA, CORE + TYPO)
    machine.ebc("boot", code=1)
    assert int(shadow.read_text().split(":")[7]) > 1_000_000
    machine.write(USER_DATA, CC)
    machine.ebc("boot")
    assert shadow.read_text().split(":")[7] == "5"


def test_plan_and_check_say_who_could_log_in_after_a_failure(machine):
    with_key = machine.write("/key.yaml", CORE)
    assert re.search(
        r"safe mode lets in:\n  core \(1 SSH key, sudo", machine.ebc("plan", with_key).stdout
    )
    assert "nobody" not in machine.ebc("check", with_key).stderr
    (machine / "/etc/early-boot-config/data-providers.d/35-acme-facts").unlink()
    text = f"{CC}users: [{{name: core, passwd: '{HASH}', lock_passwd: false}}]\n"
    with_password = machine.write("/password.yaml", text)
    assert "After a failure, NOBODY" in machine.ebc("plan", with_password).stdout
    assert "nobody can log in unless" in machine.ebc("check", with_password).stderr
