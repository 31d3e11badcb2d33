"""A plan made without root, beside a boot with the real account tools."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.credentials import HASH, KEY
from support.node import BIN, Node
from support.packaging import copy_of_source
from support.plans import assert_boot_matches, plan_as_json

NOBODY = 65534
AS_NOBODY = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
USER_DATA = f"""#cloud-config
groups: [{{ops: [old]}}]
users:
  - default
  - {{name: core, groups: [wheel, new], lock_passwd: false, hashed_passwd: "{HASH}"}}
  - {{name: app, system: true}}
ssh_authorized_keys: ["{KEY}"]
hostname: planned
write_files:
  - {{path: /home/core/.profile, content: "ours\\n", append: true, defer: true, owner: "core:ops"}}
  - {{path: /etc/app.conf, content: x, owner: "app:new", permissions: "0640", defer: true}}
"""
DROP_IN = """[settings.provision.users]
gone.should-exist = false
old.home-dir = "/srv/old"
"""


def image(node):
    homes = {"root": (0, "/root"), "old": (1000, "/home/old"), "gone": (1001, "/home/gone")}
    rows = (f"{name}:x:{n}:{n}::{home}:/bin/sh\n" for name, (n, home) in homes.items())
    node.write("/etc/passwd", "".join(rows))
    groups = {name: n for name, (n, _) in homes.items()} | {"wheel": 10}
    node.write("/etc/group", "".join(f"{name}:x:{gid}:\n" for name, gid in groups.items()))
    node.write("/etc/shadow", "".join(f"{name}:*:1::::::\n" for name in homes), 0o600)
    node.write("/etc/gshadow", "".join(f"{name}:*::\n" for name in groups), 0o600)
    node.write("/etc/login.defs", "HOME_MODE 0750\nUSERGROUPS_ENAB yes\n")
    node.write("/etc/sudoers", "%wheel ALL=(ALL) ALL\n", 0o440)
    node.write("/etc/skel/.profile", "skeleton\n")
    node.write("/etc/skel/.config/a", "a\n")
    node.write("/etc/early-boot-config/user-data.d/10-image.toml", DROP_IN)
    for name in ("old", "gone"):
        node.write(f"/home/{name}/notes", "notes\n")
        for path in (f"/home/{name}", f"/home/{name}/notes"):
            os.chown(node / path, homes[name][0], homes[name][0])
    return node


def test_the_accounts_homes_and_logins_are_those_of_the_boot(node):
    plan = plan_as_json(image(node), USER_DATA)
    assert_boot_matches(node, USER_DATA, plan)
    passwd = {
        row.split(":")[0]: row.split(":") for row in (node / "/etc/passwd").read_text().splitlines()
    }
    made = [
        e
        for e in plan["sections"]["accounts"]
        if f"{e['action']} {e['what']}".startswith("create user")
    ]
    assert len(made) == 3
    for entry in made:
        row = passwd[entry["what"].removeprefix("user ")]
        assert entry["detail"].startswith(f"uid {row[2]},")
        assert entry["detail"].endswith(f"home {row[5]}, shell {row[6]}")
    summary = node.run("ebc-apply", "--summary").stdout
    assert len(plan["logins"]) == summary.count("sudo") == 2
    assert all(login["summary"] in summary for login in plan["logins"])


@pytest.fixture
def open_folder(node, base_system):
    """A copy of the commands, under Debian's Python. Ours may be in a home closed to others."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        libraries = base_system / "root/usr/lib/python3/dist-packages"
        shutil.copytree(libraries, folder / "libraries", symlinks=True)
        packages = [path.parent for path in copy_of_source(folder / "source").glob("*/ebc_*")]
        for command in ("early-boot-config", "ebc-apply"):
            script = (BIN / command).read_text().partition("\n")[2]
            Node(folder).write(command, f"#!/usr/bin/python3\n{script}", 0o755)
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        node.env["PYTHONPATH"] = ":".join(map(str, [*packages, folder / "libraries"]))
        yield folder, node.env


def as_nobody(node, env):
    command = (node.root.parent / "early-boot-config", "--variant", "metal", "plan")
    flags = ("--reveal", "--format=json", "-")
    return json.loads(node.run(*AS_NOBODY, *command, *flags, stdin=USER_DATA, env=env).stdout)


def test_another_user_gets_the_same_plan_or_is_told_what_is_closed(open_folder):
    folder, env = open_folder
    node = Node(folder / "mounted")
    image(node).write("/etc/early-boot-config/user-data.d/10-image.toml", "")
    as_root = plan_as_json(node, USER_DATA)
    (caveat,) = as_nobody(node, env)["caveats"]
    assert "cannot read /etc/gshadow, /etc/shadow, /etc/sudoers," in caveat
    unpacked = Node(shutil.copytree(node.root, folder / "unpacked"))
    subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", unpacked.root], check=True)
    assert as_nobody(unpacked, env) == as_root
