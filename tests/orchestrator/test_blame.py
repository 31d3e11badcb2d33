"""`blame`, and the drop-in files and MIME parts that it and `show --explain` name."""

import json
import os
import shutil

import pytest

from ebc_cli import blame, show
from ebc_core.runtime.errors import Failure
from support.credentials import KEY
from support.node import OVERRIDES, REPOSITORY, USER_DATA

FOLDER = "/etc/early-boot-config/user-data.d"
PARTS = """Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/cloud-config

write_files: [{path: /etc/app.conf, content: canary, permissions: '0644'}]
--b
Content-Type: text/cloud-config

timezone: UTC
--b

#!/bin/sh
true
--b

settings.provision.files."/etc/app.conf".mode = 0o640
settings.motd = "part"
--b--
"""
ONE = f"""[settings.provision]
files."/etc/app.conf" = {{ contents = "first", mode = 0o600 }}
files."/etc/motd".contents = "an entry"
users.me.ssh-authorized-keys = ["{KEY}"]
units."a.service" = {{ enabled = true, contents = "[Install]\\nWantedBy=b.target" }}
"""


def part(number, kind):
    return f"{USER_DATA}, MIME part {number} (text/{kind})"


def boot(node):
    node.ebc("--variant", "metal")
    node.run("ebc-apply")


def blamed(path):
    return json.loads(blame.as_json(blame.collect(path, reveal=False)))


def test_layers_parts_and_later_changes(node):
    node.write("/etc/passwd", f"me:x:{os.getuid()}:{os.getgid()}::/home/me:/bin/sh\n")
    node.write(f"{FOLDER}/1.toml", ONE)
    node.write(f"{FOLDER}/2.toml", 'settings.provision.files."/etc/app.conf".contents = "second"')
    node.write(USER_DATA, PARTS)
    node.write(OVERRIDES, f'settings.provision.users.me.ssh-authorized-keys.own = "{KEY}2"')
    boot(node)

    explained = json.loads(show.render(*show.delivered_settings(True), "", "json", reveal=False))
    parts = {each["key"].split(".")[-1]: each.get("part") for each in explained}
    assert parts["timezone"] == part(2, "cloud-config") and parts["script"] == part(3, "plain")
    assert parts["motd"] == part(4, "plain") and parts["own"] is None

    shown = node.ebc("blame", "/etc//app.conf").stdout
    assert "It is unchanged." in shown and "canary" not in shown
    assert f"# 20-local-user-data ({part(1, 'cloud-config')})" in shown
    assert f"overrides 05-local-drop-ins ({FOLDER}/2.toml)" in shown
    mode = next(each for each in blamed("/etc/app.conf")["settings"] if "mode" in each["key"])
    assert [(each["part"], each["value"]) for each in (mode, *mode["overrides"])] == [
        (part(4, "plain"), 0o640),
        (part(1, "cloud-config"), 0o644),
        (f"{FOLDER}/1.toml", 0o600),
    ]
    assert [each["part"] for each in blamed("/etc/motd")["displaced"]] == [f"{FOLDER}/1.toml"]
    keys = blamed("/home/me/.ssh/authorized_keys")["settings"]
    assert {(each["provider"], each.get("part")) for each in keys} == {
        ("05-local-drop-ins", f"{FOLDER}/1.toml"),
        ("99-local-overrides", None),
    }
    link = "/etc/systemd/system/b.target.wants/a.service"
    assert [each["key"] for each in blamed(link)["settings"]] == [
        'provision.units."a.service".enabled'
    ]

    node.write("/etc/app.conf", "canarY", 0o666)
    (node / link).unlink()
    content, mode = blamed("/etc/app.conf")["changes"]
    assert content.startswith("its content differs") and mode == "its mode is 0666, and was 0640"
    assert blamed(link)["changes"] == ["it is gone"]
    with pytest.raises(Failure, match="has not written /etc/passwd"):
        blamed("/etc/passwd")

    node.write(USER_DATA, "")
    boot(node)
    assert blamed("/etc/app.conf")["changed"] is False
    assert "no longer mention it" in blame.as_text(blame.collect("/etc/localtime", False))


def test_a_file_from_the_command_line_and_a_damaged_record(node):
    node.write("/var/lib/early-boot-config/given.json", "{")
    assert "is forgotten" in node.run("ebc-apply", "-", stdin='settings.motd = "a"').stderr
    assert "from a stream" in blame.as_text(blame.collect("/etc/motd", False))


def test_a_node_that_the_first_release_set_up(node):
    shutil.copytree(REPOSITORY / "tests/stored/0.1.0/root", node.root, dirs_exist_ok=True)
    found = blamed("/etc/app.conf")
    assert found["changed"] is None and found["settings"][0]["provider"] == "20-local-user-data"


def test_the_stored_record_and_parts_open(node):
    shutil.copytree(REPOSITORY / "tests/stored/0.2.0/blame", node.root, dirs_exist_ok=True)
    found = blamed("/etc/motd")
    assert found["written"] == "file" and found["changes"] == ["it is gone"]
    assert [each["part"] for each in found["settings"]] == [f"{FOLDER}/2.toml"]
