"""Passwords, keys, sudo and memberships over a machine's reruns, with the real shadow tools."""

import json

import pytest

from ebc_core.logins import sha512_crypt
from support.credentials import KEY, hash_with
from support.node import USER_DATA

STATE = "/var/lib/early-boot-config"
CHOSEN, ONE, TWO = hash_with("chosen"), hash_with("one"), hash_with("two")
OTHER_KEY = f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'A' * 43} other"
ANN = f"{{name: ann, sudo: 'ALL=(ALL) ALL', groups: [adm, video], ssh_authorized_keys: [{KEY}], "
ANN += f"passwd: '{ONE}', lock_passwd: false}}"
BOB = f"{{name: bob, ssh_authorized_keys: [{OTHER_KEY}]}}"
KEYS, SUDO = "/home/ann/.ssh/authorized_keys", "/etc/sudoers.d/90-early-boot-config-ann"


@pytest.fixture(autouse=True)
def image(node):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nann:x:1000:1000::/home/ann:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\nann:x:1000:\nadm:x:4:\nvideo:x:44:ann\nsudo:x:27:\n")
    node.write("/etc/shadow", "root:*:1::::::\nann:*:1::::::\n", 0o600)
    node.link_providers("20-local-user-data")


def rerun(node, text, code=0):
    node.write(USER_DATA, f"#cloud-config\n{text}\n")
    return node.ebc("rerun", code=code)


def shadow(node, name="ann"):
    rows = (line.split(":") for line in (node / "/etc/shadow").read_text().splitlines())
    return next(row[1:3] for row in rows if row[0] == name)


def choose_password(node):
    old = f"ann:{':'.join(shadow(node))}:"
    node.write("/etc/shadow", (node / "/etc/shadow").read_text().replace(old, f"ann:{CHOSEN}:9:"))


def groups(node, name="ann"):
    rows = (line.split(":") for line in (node / "/etc/group").read_text().splitlines())
    return {row[0] for row in rows if name in row[3].split(",")}


def leftovers(node):
    return {
        each["kind"] for each in json.loads(node.ebc("status", "--format=json").stdout)["leftovers"]
    }


def forget_what_the_last_release_did_not_record(node):
    (node / f"{STATE}/given.json").unlink()
    once = json.loads((node / f"{STATE}/done-once.json").read_text())
    once.pop("passwords")
    node.write(f"{STATE}/done-once.json", json.dumps(once))


@pytest.mark.parametrize(
    "form, is_upgraded",
    [
        ("user: ann\npassword: %s", False),
        ("user: ann\npassword: %s", True),
        ("chpasswd: {expire: false, list: ['ann:%s']}", True),
        ("users: [{name: ann, plain_text_passwd: %s, lock_passwd: false}]", False),
    ],
)
def test_a_chosen_password_stays_until_the_owner_gives_another(node, form, is_upgraded):
    rerun(node, form % "first")
    choose_password(node)
    if is_upgraded:
        forget_what_the_last_release_did_not_record(node)
    rerun(node, f"{form % 'first'}\nhostname: edited")
    assert shadow(node) == [CHOSEN, "9"]
    for password in ("second", "first"):
        rerun(node, form % password)
        assert sha512_crypt.matches(password.encode(), shadow(node)[0])
        assert (shadow(node)[1] == "0") == form.startswith("user:")
        choose_password(node)


def test_a_password_that_was_set_by_hand_is_not_locked_again(node):
    rerun(node, "user: ann")
    choose_password(node)
    rerun(node, "user: ann\nhostname: edited")
    assert shadow(node) == [CHOSEN, "9"]


def test_a_failed_rerun_gives_a_chosen_password_back(node):
    rerun(node, f"user: ann\npassword: '{ONE}'")
    choose_password(node)
    node.tool("useradd", "exit 1")
    failing = f"users: [ann, bob]\nchpasswd: {{list: ['ann:{TWO}']}}"
    assert "useradd failed" in rerun(node, failing, code=1).stderr
    assert shadow(node) == [CHOSEN, "9"]
    assert CHOSEN not in (node / f"{STATE}/done-once.json").read_text()


def test_a_retried_first_boot_keeps_a_chosen_password(node):
    tool = node.tool("useradd", "exit 1")
    text = "users: [ann, bob]\nchpasswd: {list: ['ann:first']}"
    rerun(node, text, code=1)
    assert shadow(node)[1] == "0"
    choose_password(node)
    tool.unlink()
    rerun(node, f"{text}\nhostname: edited")
    assert shadow(node) == [CHOSEN, "9"]


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_dropped_user_loses_what_the_settings_gave(node, is_upgraded):
    rerun(node, f"users: [{ANN}]")
    node.write(KEYS, f"{KEY}\nby hand\n")
    if is_upgraded:
        forget_what_the_last_release_did_not_record(node)
    rerun(node, f"users: [{BOB}]")
    assert (node / KEYS).read_text() == "by hand\n" and not (node / SUDO).exists()
    assert shadow(node)[0] == "*"
    assert groups(node) == (set() if is_upgraded else {"video"})
    assert leftovers(node) == {"user"}
    rerun(node, f"users: [{ANN}]")
    assert shadow(node)[0] == ONE and groups(node) == {"adm", "video"}


def test_access_that_a_file_gave_or_that_is_only_locked_goes_too(node):
    before = {"/etc/sudoers": "@includedir /etc/sudoers.d\n", "/root/.ssh/authorized_keys": "own\n"}
    for path, text in (before | {KEYS: ""}).items():
        node.write(path, text)
    files = [{"path": "/etc/sudoers", "content": "ann ALL=(ALL) ALL\n", "append": True}]
    files += [{"path": "/root/.ssh/authorized_keys", "content": f"{KEY}\n", "append": True}]
    files += [{"path": KEYS, "content": KEY}]
    rerun(node, f"users: [{{name: ann, hashed_passwd: '{ONE}'}}]\nwrite_files: {json.dumps(files)}")
    assert ONE in shadow(node)[0]
    rerun(node, f"users: [ann, {BOB}]")
    assert {path: (node / path).read_text() for path in before} == before
    assert not (node / KEYS).exists() and shadow(node)[0] == "*" and not leftovers(node)


def test_what_was_changed_by_hand_stays(node):
    rerun(node, f"users: [{ANN}]")
    choose_password(node)
    node.write(SUDO, "ann ALL=/bin/id\n")
    rerun(node, f"users: [{BOB}]")
    assert shadow(node)[0] == CHOSEN and (node / SUDO).exists()
    assert leftovers(node) == {"user", "password", "sudo"}


def test_the_old_access_stays_until_the_new_one_works(node):
    rerun(node, f"users: [{ANN}]")
    broken = rerun(node, f"users: [{{name: bob, ssh_authorized_keys: [{KEY[:40]}]}}]", code=None)
    assert (node / KEYS).read_text() == f"{KEY}\n", broken.stderr
    rerun(node, f"users: [{BOB}]")
    assert (node / KEYS).read_text() == ""


def test_a_key_stays_until_the_one_that_replaces_it_is_usable(node):
    for key, is_there in ((KEY, True), (OTHER_KEY[:40], True), (OTHER_KEY, False)):
        node.write(USER_DATA, f'settings.provision.users.ann.ssh-authorized-keys = ["{key}"]')
        node.ebc("rerun")
        assert (KEY in (node / KEYS).read_text()) == is_there


def test_a_plan_foresees_what_is_taken_back(node):
    rerun(node, f"users: [{ANN}]")
    (node / USER_DATA).unlink()
    text = node.ebc("plan", "-", stdin=f"#cloud-config\nusers: [{BOB}]").stdout
    assert SUDO in text and "bob (1 SSH key" in text and "ann (" not in text
    assert (node / SUDO).exists() and shadow(node)[0] == ONE


def test_what_was_dropped_under_the_last_release_is_only_listed(node):
    rerun(node, f"users: [{ANN}]")
    forget_what_the_last_release_did_not_record(node)
    record = {"version": 1, "settings": [json.loads((node / f"{STATE}/settings.json").read_text())]}
    node.write(f"{STATE}/earlier-settings.json", json.dumps(record))
    node.write(f"{STATE}/settings.json", "{}")
    for name in ("one", "two"):
        rerun(node, f"users: [{BOB}]\nhostname: {name}")
        assert (node / KEYS).read_text() == f"{KEY}\n" and "SSH key" in leftovers(node)


def test_each_origin_takes_back_only_its_own(node, tmp_path):
    rerun(node, f"users: [{ANN}]")
    file = tmp_path / "extra.toml"
    file.write_text(f'settings.provision.users.ann.ssh-authorized-keys = ["{OTHER_KEY}"]')
    node.run("ebc-apply", file)
    assert set((node / KEYS).read_text().splitlines()) == {KEY, OTHER_KEY}
    file.write_text('settings.motd = "x"')
    node.run("ebc-apply", file)
    assert (node / KEYS).read_text() == f"{KEY}\n" and (node / SUDO).exists()


@pytest.mark.parametrize(
    "sudo, is_member", [("", True), ("sudo: null", True), ("sudo: false", False)]
)
def test_the_default_user_is_an_administrator(node, sudo, is_member):
    rerun(node, f"user: {{name: ann, {sudo}}}")
    assert ("sudo" in groups(node)) == is_member


@pytest.mark.parametrize("key", [KEY, OTHER_KEY])
@pytest.mark.parametrize("append", [False, True])
def test_a_users_keys_stay_in_a_file_that_an_entry_gave_before(node, key, append):
    rerun(node, f'write_files: [{{path: {KEYS}, content: "{KEY}\\n", append: {append}}}]')
    rerun(node, f"users: [{{name: ann, ssh_authorized_keys: [{key}]}}]")
    assert (node / KEYS).read_text() == f"{key}\n" and not leftovers(node)
    rerun(node, f"users: [{BOB}]")
    assert (node / KEYS).read_text() == ""
