"""The accounts that safe mode, `rerun` and `seal` make and remove, with the real shadow tools."""

import json
import shutil

import pytest

from support.credentials import HASH, hash_with
from support.kills import killed_runs
from support.node import REPOSITORY, USER_DATA, Node

PLATFORM, FLEET, OWNER = (f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{x * 43} {x}" for x in "PFO")
IMAGE = f"""[settings.provision]
users.rescue = {{ ssh-authorized-keys = ["{FLEET}"], groups = ["adm", "docker"], sudo = true }}
users.old = {{ password-hash = "{HASH}", shell = "/bin/bash", extra-groups = ["adm"] }}
"""
OTHER_LOGINS = f"""[settings.provision]
default-user.enabled = false
users = {{ rescue = false, old = false, app = {{ uid = 1001, ssh-authorized-keys = ["{OWNER}"] }} }}
"""


@pytest.fixture(autouse=True)
def image(node):
    node.write("/etc/os-release", "ID=debian\n")
    passwd = "root:x:0:0::/root:/bin/sh\nold:x:1000:1000::/home/old:/sbin/nologin\n"
    node.write("/etc/passwd", passwd)
    node.write("/etc/group", "root:x:0:\nadm:x:4:\ndisk:x:6:old\nold:x:1000:\n")
    node.write("/etc/shadow", "root:*:1::::::\nold:!:1::::::\n", 0o600)
    node.write("/etc/gshadow", "root:*::\nadm:*::\ndisk:*::old\nold:*::\n", 0o600)
    node.write("/etc/sudoers", "@includedir /etc/sudoers.d\n", 0o440)
    node.write("/etc/skel/.profile", "skeleton\n")
    cloud = (REPOSITORY / "packaging/user-data.d/10-cloud.toml").read_text()
    node.write("/usr/lib/early-boot-config/user-data.d/10-cloud.toml", cloud)
    node.write("/etc/early-boot-config/user-data.d/fleet.toml", IMAGE)
    facts = json.dumps({"json": {"platform": {"ssh-keys": [PLATFORM]}}})
    node.shell_provider("35-acme-facts", f"echo '{facts}'")
    node.link_providers("05-local-drop-ins", "20-local-user-data")
    node.write(USER_DATA, "oops")


def rows(node, name):
    return {line.split(":")[0]: line.split(":") for line in (node / name).read_text().splitlines()}


def logins(node):
    summary = node.run("ebc-apply", "--summary").stdout
    return {line[13:] for line in summary.splitlines() if line.endswith(")") and line[0] == " "}


IN_SAFE_MODE = {
    "debian (1 SSH key, sudo without a password)",
    "rescue (1 SSH key, sudo without a password)",
    "old (password)",
}


def test_what_only_safe_mode_gave_is_taken_back(node):
    for _ in range(2):
        node.ebc("rerun", code=1)
        assert logins(node) == IN_SAFE_MODE
    assert rows(node, "/etc/group")["disk"][3] == "old"
    node.write("/home/debian/notes", "mine")
    node.write(USER_DATA, OTHER_LOGINS)
    assert "the account debian stays" in node.ebc("rerun").stderr
    assert logins(node) == {"app (1 SSH key)"}
    passwd, group = rows(node, "/etc/passwd"), rows(node, "/etc/group")
    assert passwd.keys() == {"root", "old", "debian", "app"}
    assert (passwd["app"][2], passwd["old"][6]) == ("1001", "/sbin/nologin")
    assert rows(node, "/etc/shadow")["old"][1] == "!"
    assert (group["adm"][3], group["disk"][3]) == ("", "old")
    assert not (node / "/home/rescue").exists() and not list((node / "/etc/sudoers.d").iterdir())
    assert (node / "/home/debian/notes").read_text() == "mine"
    assert node.ebc("rerun").stdout.count("user") == 0


def test_access_that_the_settings_give_too_stays(node):
    node.ebc("rerun", code=1)
    node.write(USER_DATA, "settings.provision.groups.docker.gid = 900")
    node.ebc()  # As a reboot would.
    node.run("ebc-apply", "--phase=files")
    assert logins(node) == IN_SAFE_MODE
    assert rows(node, "/etc/group")["docker"][2:] == ["900", "rescue"]
    assert "safe mode" not in node.run("ebc-apply", "--summary").stdout


def test_an_account_that_cannot_be_made_as_given_costs_no_login(node):
    fault = "settings.provision.users.rescue = { uid = 1000, primary-group = 'ghost' }"
    node.write("/etc/early-boot-config/user-data.d/later.toml", fault)
    assert "cannot make the user rescue as it is given" in node.ebc("rerun", code=1).stderr
    assert logins(node) == IN_SAFE_MODE


def test_dropped_accounts_are_listed_and_go_with_the_settings_that_status_names(node):
    def rerun(user_data):
        node.write(USER_DATA, user_data)
        node.ebc("rerun")
        return json.loads(node.ebc("status", "--format=json").stdout)["leftovers"]

    node.run("ebc-apply", "-", stdin="settings.provision.groups.docker = {}")
    app = f"users.app = {{ password-hash = '{HASH}', groups = ['adm', 'ops'] }}\ngroups.ops = {{}}"
    rerun(f"[settings.provision]\n{app}")
    leftovers = rerun("settings.provision.default-user.enabled = false")
    assert [(each["kind"], each["name"]) for each in leftovers] == [
        ("user", "app"),
        ("user", "debian"),
        ("group", "ops"),
    ]
    advice = {each["remove_with"] for each in leftovers}
    assert rerun("\n".join(["settings.provision.default-user.enabled = false", *advice])) == []
    assert rows(node, "/etc/passwd").keys() == {"root", "old", "rescue"}
    assert "ops" not in rows(node, "/etc/group")


def test_seal_removes_a_build_account_and_nothing_of_anyone_elses(node):
    node.run("ebc-apply", "-", stdin="settings.provision.groups.docker = {}")
    node.write(
        USER_DATA, f"settings.provision.users.packer.password-hash = '{hash_with('CANARY')}'"
    )
    node.ebc("rerun")
    node.write("/etc/sudoers.d/build", "Defaults:packer !requiretty\npacker ALL=(ALL) ALL\n")
    shared = node.write("/etc/sudoers.d/shared", "packer ALL=(ALL) ALL\nold ALL=(ALL) ALL\n")
    node.write("/home/old/root's", "")
    sealed = node.ebc("seal", "--remove-user=packer", "--remove-user=rescue", "--remove-user=old")
    assert "/home/old stays" in sealed.stderr
    assert rows(node, "/etc/passwd").keys() == {"root", "debian"}
    assert {path.name for path in (node / "/home").iterdir()} == {"debian", "old"}
    assert set(shared.parent.iterdir()) == {shared, shared.with_name("90-early-boot-config-debian")}
    assert logins(node) == set()
    (node / "/etc/early-boot-config/data-providers.d/35-acme-facts").unlink()
    files = [path for path in node.root.rglob("*") if path.is_file()]
    assert not any(b"CANARY" in path.read_bytes() or b"IPPP" in path.read_bytes() for path in files)
    assert sealed.stdout.partition("every clone:\n")[2].splitlines() == [
        f"  {kind:8}  in the settings of /etc/early-boot-config/user-data.d/fleet.toml"
        for kind in ("SSH key", "password")
    ]


@pytest.mark.parametrize("killed", ["--safe-mode", "--phase=files"])
def test_a_kill_while_entering_or_leaving_leaves_no_access_behind(node, tmp_path, killed):
    def mend(machine):
        machine.write(USER_DATA, OTHER_LOGINS.replace("uid = 1001, ", ""))
        machine.ebc()

    def copy(number):
        return Node(shutil.copytree(node.root, tmp_path / f"copy-{number}", symlinks=True))

    node.ebc(code=1)
    if killed == "--phase=files":
        node.run("ebc-apply", "--safe-mode")
        mend(node)
    for machine in killed_runs(copy, "ebc-apply", killed, step=7):
        if killed == "--safe-mode":
            mend(machine)
        machine.run("ebc-apply", "--phase=files")
        assert logins(machine) == {"app (1 SSH key)"}
        assert not list((machine / "/etc/sudoers.d").glob("[!.]*"))
