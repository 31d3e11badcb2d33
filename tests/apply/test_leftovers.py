"""What `status` lists after a `rerun`, and the settings that it says would remove each."""

import json
import os

import pytest

from support.node import USER_DATA

KEY = f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'A' * 43} alice"
FIRST = f"""[settings.provision]
files."/etc/old one.conf".contents = "x"
files."/etc/kept.conf".contents = "x"
files."/etc/by-hand.conf".contents = "x"
files."/etc/hosts".append = ["192.0.2.7 db\\n"]
files."/etc/passwd".mode = 0o644
links."/etc/link".target = "hosts"
directories = {{ "/srv/empty" = {{}}, "/etc" = {{}} }}
units."app.service" = {{ enabled = true, contents = "[Install]\\nWantedBy=multi-user.target" }}
units."other.service".mask = true
users.core = {{ ssh-authorized-keys = ["{KEY}"], sudo = true, create = false }}
"""
SECOND = '[settings.provision]\nfiles."/etc/kept.conf".contents = "y"\n'


def rerun(node, user_data):
    node.write(USER_DATA, user_data)
    node.ebc("rerun")
    return json.loads(node.ebc("status", "--format=json").stdout)["leftovers"]


@pytest.mark.slow
def test_each_leftover_is_listed_until_its_setting_removes_it(node):
    node.write("/etc/passwd", f"core:x:{os.getuid()}:{os.getgid()}::/home/core:/bin/sh\n")
    node.write("/etc/hosts", "127.0.0.1 localhost\n")
    node.link_providers("20-local-user-data")
    assert rerun(node, FIRST) == []
    rerun(node, SECOND)
    (node / "/etc/by-hand.conf").unlink()
    leftovers = rerun(node, SECOND.replace('"y"', '"z"'))
    assert [(each["kind"], each["name"]) for each in leftovers] == [
        *(("enabled unit", "app.service"), ("masked unit", "other.service")),
        *(("file", "/etc/old one.conf"), ("file", "/etc/systemd/system/app.service")),
        *(("appended text", "/etc/hosts"), ("link", "/etc/link"), ("directory", "/srv/empty")),
    ]
    assert 'settings.provision.units."app.service".enabled = false' in node.ebc("status").stdout
    assert (node / "/home/core/.ssh/authorized_keys").read_text() == ""
    assert not list((node / "/etc/sudoers.d").iterdir())

    assert rerun(node, "\n".join(each["remove_with"] for each in leftovers)) == [
        {
            "kind": "file",
            "name": "/etc/kept.conf",
            "remove_with": 'settings.provision.files."/etc/kept.conf".should-exist = false',
            "path": "/etc/kept.conf",
            "item": "",
        }
    ]
    emptied = {"/etc/hosts": "127.0.0.1 localhost\n"}
    for path in (each["path"] for each in leftovers):
        if path in emptied:
            assert (node / path).read_text() == emptied[path]
        else:
            assert not os.path.lexists(node / path)


def test_a_directory_with_files_in_it_is_never_removed(node, apply):
    kept = node.write("/srv/data/x", "")
    assert "not empty" in apply('files."/srv/data".should-exist = false', code=1).stderr
    assert kept.exists()


def test_a_damaged_record_of_earlier_settings_does_not_stop_the_new_ones(node):
    node.link_providers("20-local-user-data")
    rerun(node, "settings.motd = 'first'")
    node.write("/var/lib/early-boot-config/earlier-settings.json", '{"version": 1, "settings": 5}')
    node.write(USER_DATA, "settings.motd = 'second'")
    assert "earlier-settings.json is damaged" in node.ebc("rerun").stderr
    assert (node / "/etc/motd").read_text() == "second\n"
