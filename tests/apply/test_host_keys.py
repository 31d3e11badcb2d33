"""An image's SSH host keys go at a first boot, and a machine's own never do."""

import json
import os

import pytest

from ebc_apply.sections import host_keys
from ebc_apply.tree.view import Tree
from ebc_core import state
from support.node import REPOSITORY, USER_DATA

KEY = "/etc/ssh/ssh_host_ed25519_key"
CLOUD = "/usr/lib/early-boot-config/user-data.d/10-cloud.toml"
KEEP = "#cloud-config\nssh_deletekeys: false\n"
CANNOT_BE_APPLIED = "write_files: [{path: /etc/passwd/x, content: x}]\n"


@pytest.fixture(autouse=True)
def image(node):
    node.write("/etc/passwd", f"core:x:{os.getuid()}:{os.getgid()}::/home/core:/bin/sh\n")
    node.write(CLOUD, (REPOSITORY / "packaging/user-data.d/10-cloud.toml").read_text())
    no_user = "[settings.provision]\ndefault-user.enabled = false\nnetwork.fallback = false"
    node.write("/etc/early-boot-config/user-data.d/20-image.toml", no_user)
    node.link_providers("05-local-drop-ins", "20-local-user-data")
    for suffix in ("", ".pub"):
        node.write(KEY + suffix, "the image's")


def boot(node, user_data="#cloud-config\n", code=0):
    """Return the key files that are left."""
    node.write(USER_DATA, user_data)
    node.ebc(code=None)
    node.run("ebc-apply", code=code)
    return [path.read_text() for path in node.root.glob("etc/ssh/ssh_host_*")]


@pytest.mark.parametrize(
    ("user_data", "code"),
    [
        (f"#cloud-config\nwrite_files: [{{path: {KEY}, permissions: '0600'}}]", 0),
        ("#cloud-config\n[", 1),
        (f"#cloud-config\n{CANNOT_BE_APPLIED}", 1),
    ],
)
@pytest.mark.slow
def test_the_images_keys_go_even_in_safe_mode_and_the_new_ones_stay(node, user_data, code):
    assert boot(node, user_data, code) == []
    node.write(KEY, "own")
    assert boot(node) == ["own"]


def test_user_data_keeps_the_images_keys_in_safe_mode_and_for_good(node):
    assert len(boot(node, KEEP + CANNOT_BE_APPLIED, code=1)) == 2
    assert len(boot(node, KEEP)) == 2
    assert len(boot(node, f"#cloud-config\n{CANNOT_BE_APPLIED}", code=1)) == 2


def test_a_machine_that_an_earlier_release_set_up_keeps_its_keys(node):
    node.write(state.APPLIED, "")
    assert len(boot(node, f"#cloud-config\n{CANNOT_BE_APPLIED}", code=1)) == 2
    assert len(boot(node)) == 2


@pytest.mark.parametrize(
    ("root_of_init", "boots_on", "left"), [("/", "a", 2), ("/", "b", 0), ("/etc", "a", 0)]
)
def test_installing_keeps_the_keys_of_that_running_machine_only(node, root_of_init, boots_on, left):
    node.write("/run/systemd/system/x", "")
    (node / "/proc/1").mkdir(parents=True)
    (node / "/proc/1/root").symlink_to(root_of_init)
    node.dmi(product_uuid="a")
    node.run("ebc-apply", "--installed")
    node.dmi(product_uuid=boots_on)
    assert len(boot(node)) == left


@pytest.mark.parametrize(("before", "after", "left"), [("a", "a", 1), ("a", "b", 0), ("", "", 0)])
@pytest.mark.slow
def test_after_a_reset_the_keys_stay_only_on_the_same_hardware(node, before, after, left):
    node.dmi(product_uuid=before)
    boot(node)
    node.write(KEY, "own")
    node.ebc("reset")
    node.dmi(product_uuid=after)
    assert len(boot(node)) == left


def test_a_key_that_sshd_names_goes_unless_it_may_be_on_another_disk(node):
    node.write("/etc/ssh/sshd_config", "HostKey /etc/ssh/keys/a\nHostKey /data/b\n")
    named = [node.write(path, "the image's") for path in ("/etc/ssh/keys/a", "/data/b")]
    boot(node)
    assert [path.exists() for path in named] == [False, True]


@pytest.mark.parametrize(
    ("user_data", "left"),
    [
        ("#cloud-config\n[", 0),
        (f"#cloud-config\n{CANNOT_BE_APPLIED}", 0),
        (KEEP + CANNOT_BE_APPLIED, 2),
    ],
)
def test_the_images_keys_go_after_a_failure_without_safe_mode_too(node, user_data, left):
    node.write(
        "/etc/early-boot-config/user-data.d/30-off.toml", "settings.provision.safe-mode = false"
    )
    node.write(USER_DATA, user_data)
    node.ebc("boot", code=1)
    assert len(list(node.root.glob("etc/ssh/ssh_host_*"))) == left
    assert not (node / state.SAFE_MODE).exists()


@pytest.mark.parametrize(
    ("ssh", "present", "made"),
    [
        ({}, ["ed25519"], ["ecdsa", "rsa"]),
        ({"host-key-types": ["ed25519", "rsa"]}, ["ed25519"], ["rsa"]),
        ({"host-keys": {"rsa": {}}}, ["rsa"], []),
        ({"host-keys": {"rsa": {}}}, [], ["ed25519", "ecdsa", "rsa"]),
    ],
)
def test_a_machine_that_was_taken_over_gets_no_type_that_it_did_without(node, ssh, present, made):
    node.write(state.SETTINGS, json.dumps({"provision": {"ssh": ssh}}))
    (node / KEY).unlink()
    for kind in present:
        node.write(host_keys.path_of(kind), "a key")
    assert host_keys.missing(Tree()) == list(map(host_keys.path_of, made))
