"""Ordinary slips in a cloud-config must not lock its owner out, nor let anyone else in."""

import json

import pytest

from apply import test_salvage
from apply.test_salvage import ALICE, BOB, CC, CORE, IMAGE, RULE, A, B, installed, keys_by_user
from support.node import USER_DATA

machine = test_salvage.machine
NAME = "users:\n  - name: alice\n"
KEYS = f"    ssh_authorized_keys:\n      - {A}\n"


@pytest.mark.parametrize(
    "text",
    [
        *(f"{CC}{NAME}{' ' * n}sudo: {RULE}\n{KEYS}" for n in (2, 3, 5, 6)),
        *(f"{CC}{NAME}{KEYS}{' ' * n}sudo: {RULE}\n" for n in (3, 5, 6, 8)),
        *(f"{CC}{NAME}    {x}\n{KEYS}" for x in ("shell /bin/sh", "shell:/bin/sh", "// my laptop")),
        f'{CC}{NAME}    gecos: "Alice\n{KEYS}',
        f"{CC}{NAME}    groups: [adm, sudo\n{KEYS}",
        f"{CC}{NAME}{KEYS}    lock_passwd true\n",
        f"{CC}{NAME}{KEYS}runcmd\n  - echo {B}\n",
        *(CC + NAME + KEYS.replace("      ", x) for x in ("\t", "\t\t", "    \t", "  ", "   ")),
        *(
            CC + NAME + KEYS.replace(":\n      -", x)
            for x in ("\n      -", ": -", ";\n    -", " =")
        ),
        *(CC + NAME + KEYS.replace("- ", x) for x in ('- "', "- '")),
        *(CC + NAME + x for x in (KEYS[1:], f" {KEYS}")),
        *(CC + ALICE.replace("  ", x) for x in ("\t", "\xa0\xa0")),
        CC + ALICE.replace("users:", "users"),
        CC + ALICE.replace(": ", ":\xa0"),
        (CC + ALICE).replace("\n", "\r"),
        f"{CC}{ALICE}runcmd: ]\n".replace("\n", "\n    "),
        f"```yaml\n{CC}{ALICE}```\n",
        f"{CC}{ALICE}```\n",
        f"{CC}{ALICE}EOF\n",
        *(CC + ALICE.replace("users", x) for x in ("user", "User", "Users", "usres")),
        *(CC + ALICE.replace("ssh_authorized", x) for x in ("ssh_authorised", "ssh", "authorized")),
    ],
)
def test_a_slip_costs_no_key(text):
    assert keys_by_user(text) == {"alice": [A]}


@pytest.mark.parametrize(
    "text",
    [
        f"ssh_authorized_keys:\n\t- {A}\n",
        f"ssh_authorized_keys\n  - {A}\n",
        f"ssh_authorized_keys: [{A}\n",
        f"ssh_authorized_keys:\n  - {A}\n hostname: x\n",
        f"ssh_keys:\n  - {A}\n",
        f"ssh-authorized-keys:\n\t- {A}\n",
    ],
)
def test_a_slip_costs_the_default_user_no_key(text):
    assert keys_by_user(CC + text) == {"default": [A]}


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{CC}{NAME}    shell x\n{x}\n{BOB}"
            for x in ("   - bob", "  bob", "  bob:", "\t- name: b")
        ),
        *(f"{CC}{NAME}    shell x\n    {x}\n{BOB}" for x in ("nmae: bob", "Name bob", "user: bob")),
        f"{CC}{NAME}    groups:\n      - adm\n   - bob\n{BOB}",
        f"{CC}{NAME} write_files:\n   - content: |\n{BOB}",
        f"{CC}{NAME}    shell x\n    gecos: |\n      ssh_authorized_keys:\n        - {B}\n",
        f"{CC}{NAME}{KEYS} runcmd:\n      - {B}\n",
        f"{CC}runcmd:\n\t- |\n\t\tssh_authorized_keys:\n\t\t- {B}\n",
        f"```sh\n#!/bin/sh\ncat <<EOF\nssh_authorized_keys: [{B}]\nEOF\n```\n",
        *(f"{CC}{x}: [{B}]\n" for x in ("unauthorized_keys", "bob_ssh_keys", "ssh_host_keys")),
        f"{CC}ssh_keys: {{ed25519_public: {B}}}\n",
        f"{CC}keys: &bobs [{B}]\n",
    ],
)
def test_no_mending_gives_a_key_to_another_user(text):
    assert B not in json.dumps(keys_by_user(text))


@pytest.fixture
def lone(machine):
    """A machine whose platform has no key."""
    (machine / "/etc/early-boot-config/data-providers.d/35-acme-facts").unlink()
    return machine


MISSPELT = [
    (CORE.replace("authorized", "authorised"), "core"),
    (CORE.replace("users", "User"), "core"),
    (f"{CC}ssh_authorized_key: {A}\n", "usual"),
]


@pytest.mark.parametrize(("text", "user"), MISSPELT)
def test_safe_mode_installs_keys_from_under_a_misspelt_name(lone, text, user):
    path = lone.write(USER_DATA, text)
    assert "let nobody log in" in lone.ebc("check", path).stderr
    assert "SAFE MODE" in lone.ebc("boot", code=1).stderr
    assert installed(lone) == {user: [A]}


@pytest.mark.parametrize(
    ("text", "safe_mode"),
    [
        (MISSPELT[0][0], "true"),
        (MISSPELT[0][0], "false"),
        (CORE.replace("users", "accounts"), "true"),
        (CORE.replace(A, B[:50]), "true"),
    ],
)
@pytest.mark.slow
def test_a_rerun_that_would_lock_the_machine_changes_nothing(lone, text, safe_mode):
    lone.write(IMAGE, f"[settings.provision]\nsafe-mode = {safe_mode}\n")
    lone.write(USER_DATA, CORE)
    lone.ebc("boot")
    lone.write(USER_DATA, text + "write_files: [{path: /etc/new}]\n")
    lone.ebc("rerun", code=1)
    assert installed(lone) == {"core": [A]}
    assert not (lone / "/etc/new").exists()


@pytest.mark.parametrize("has_own_key", [False, True])
def test_logins_can_be_dropped_on_purpose_or_while_another_stays(lone, has_own_key):
    lone.write(USER_DATA, CORE)
    lone.ebc("boot")
    if has_own_key:
        lone.write("/home/core/.ssh/authorized_keys", f"{A}\n{B}\n")
    lone.write(USER_DATA, f"{CC}users: []\n" + "colour: red\n" * has_own_key)
    lone.ebc("rerun")
    assert installed(lone) == ({"core": [B]} if has_own_key else {})


def test_safe_mode_takes_a_netplan_file(machine):
    files = "write_files: [{path: /etc/netplan/60-own.yaml, content: 'network: {version: 2}'}]\n"
    machine.write(USER_DATA, f"{CORE}{files}runcmd: ]\n")
    machine.ebc("boot", code=1)
    assert (machine / "/etc/netplan/60-own.yaml").read_text() == "network: {version: 2}"
