"""The samples in tests/stored/0.2.0/files must open in every later release. Never edit them."""

import os
import shutil

import pytest

from ebc_apply.run import run
from ebc_core import state
from support.node import REPOSITORY

UNITS = "/etc/systemd/system"


@pytest.fixture
def applied(node, tmp_path, monkeypatch):
    """applied(text) applies settings, in this process, to a node that has the samples."""
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(node.root))
    shutil.copytree(REPOSITORY / "tests/stored/0.2.0/files", node / state.DIRECTORY)

    def apply(text, dry_run=False):
        (file := tmp_path / "settings.toml").write_text(f"[settings.provision]\n{text}")
        run(str(file), dry_run=dry_run)

    return apply


def test_a_recorded_unit_link_goes_when_the_unit_no_longer_asks_for_it(node, applied):
    (link := node / f"{UNITS}/old.target.wants/app.service").parent.mkdir(parents=True)
    link.symlink_to(f"{UNITS}/app.service")
    applied('units."app.service" = { enabled = true, contents = "[Install]\\nWantedBy=a.target" }')
    assert not link.is_symlink() and (node / f"{UNITS}/a.target.wants/app.service").is_symlink()


def test_what_was_done_once_is_not_done_again(node, applied, capfd):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/etc/shadow", "root:$6$chosen-since:1::::::\n")
    node.write("/etc/ssh/ssh_host_rsa_key", "made since")
    root = {"password-hash": "$6$sample", "expire-password": True}
    provision = {"users": {"root": root}, "ssh": {"delete-host-keys": True}}
    state.write_json(state.SETTINGS, {"provision": provision})
    run(dry_run=True)
    assert capfd.readouterr().out == ""


def test_an_account_whose_useradd_was_killed_gets_its_home(node, applied):
    node.write("/etc/passwd", f"ops:x:{os.getuid()}:{os.getgid()}::/home/ops:/bin/sh\n")
    node.write("/etc/group", f"ops:x:{os.getgid()}:\n")
    node.write("/etc/skel/.profile", "skeleton\n")
    applied("users.ops = {}")
    assert (node / "/home/ops/.profile").read_text() == "skeleton\n"
    assert not (node / f"{state.DIRECTORY}/unfinished-account.json").exists()
