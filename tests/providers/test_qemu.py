import gzip
import os

import pytest

from support.node import HI, OK

ENTRIES = "/sys/firmware/qemu_fw_cfg/by_name"
COREOS = "opt/com.coreos/config"
FLATCAR = "opt/org.flatcar-linux/config"


def add(node, key, data, size=None):
    node.write(f"{ENTRIES}/{key}/size", f"{len(data) if size is None else size}\n")
    return node.write(f"{ENTRIES}/{key}/raw", data)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({COREOS: OK}, HI),
        ({FLATCAR: gzip.compress(OK)}, HI),
        ({COREOS: b""}, None),
        ({COREOS: b"", FLATCAR: OK}, HI),
        ({COREOS: b'settings = {motd = "no", a = 1}', FLATCAR: OK}, HI | {"a": 1}),
    ],
)
def test_user_data(node, entries, expected):
    for key, data in entries.items():
        add(node, key, data)
    assert node.provide("qemu-fw-cfg") == expected


def test_an_entry_without_a_size_is_read(node):
    node.write(f"{ENTRIES}/{FLATCAR}/raw", OK)
    assert node.provide("qemu-fw-cfg") == HI


def test_no_data_says_what_was_tried(node):
    done = node.run("qemu-fw-cfg-user-data-provider")
    assert (done.stdout, "load the module qemu_fw_cfg" in done.stderr) == ("", True)
    add(node, "opt/org.example/config", OK)
    done = node.run("qemu-fw-cfg-user-data-provider")
    assert done.stdout == "" and COREOS in done.stderr and FLATCAR in done.stderr


def test_the_size_is_checked_before_the_slow_read(node):
    raw = add(node, COREOS, b"", size=(16 << 20) + 1)
    raw.unlink()
    os.mkfifo(raw)  # Opening it would never end.
    assert "over the limit of 16 MiB" in node.refusal("qemu-fw-cfg")


def test_a_large_entry_is_read_with_a_warning(node):
    add(node, COREOS, OK + b"#" * (1 << 20))
    done = node.run("qemu-fw-cfg-user-data-provider")
    assert '"motd": "hi"' in done.stdout
    assert "slow to read" in done.stderr


def test_a_broken_entry_is_not_an_absent_one(node):
    raw = add(node, COREOS, OK, size=4096)
    assert "cut short" in node.refusal("qemu-fw-cfg")
    raw.unlink()
    assert "cut short" in node.refusal("qemu-fw-cfg")
    add(node, COREOS, b"#!/bin/sh; echo hi")
    assert f"fw_cfg {COREOS}: this is a shell script on one line" in node.refusal("qemu-fw-cfg")


def test_keys_that_the_second_entry_drops_are_warned_of(node):
    for entry, key in ((COREOS, b"a"), (FLATCAR, b"b")):
        add(node, entry, b'settings.provision.users.u.ssh-authorized-keys = ["%s"]' % key)
    logged = node.run("qemu-fw-cfg-user-data-provider").stderr
    assert f"{FLATCAR}: settings.provision.users.u.ssh-authorized-keys replaces" in logged
