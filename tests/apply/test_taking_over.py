"""The boots of a machine in service, after cloud-init was swapped for us on it."""

import shutil

import pytest

from ebc_core import state
from support.credentials import hash_with
from support.instances import BROKEN, KEYS, SEED, UNWRITABLE, Machine, files_of, key, mac, slow

CLOUD_INITS_NETWORK = "/etc/systemd/network/10-cloud-init-eth0.network"


@pytest.fixture
def in_service(node):
    """cloud-init has set this machine up, and the packages were then swapped on it."""
    machine = Machine(node)
    machine.seed("one", "alice", "bootcmd: [uptime]\n", {1: 7})
    machine.take_identity()
    node.write("/var/lib/cloud/data/instance-id", "one\n")
    node.write(KEYS, f"{key('alice')}\n{key('colleague')}\n")
    node.write("/etc/owner", "edited since")
    node.write(
        CLOUD_INITS_NETWORK, f"[Match]\nMACAddress={mac(1)}\n[Network]\nAddress=192.0.2.7/24"
    )
    machine.install()
    return machine


AS_CLOUD_INIT_LEFT_IT = ["alice", "colleague"], "edited since", "kept", {}


@pytest.mark.parametrize("seed", ["there", *map(slow, ["ejected", "broken", "purged"])])
def test_taking_over_changes_nothing_and_runs_only_what_is_for_every_boot(in_service, seed):
    node = in_service.node
    if seed == "ejected":
        in_service.eject()
    elif seed == "broken":
        in_service.seed("one", "alice", BROKEN)
    elif seed == "purged":
        shutil.rmtree(node / "/var/lib/cloud")
    before = {path: at for path, at in files_of(node).items() if "/var/" not in str(path)}
    for _ in range(2):
        listed = in_service.run().stdout
        assert ("bootcmd" in listed, "runcmd" in listed) == (seed in ("there", "purged"), False)
        assert {p: at for p, at in files_of(node).items() if "/var/" not in str(p)} == before
    assert in_service.run("status").stdout.startswith("degraded" if seed == "broken" else "ok")
    in_service.seed("one", "alice", addresses={1: 7})
    assert "runcmd" not in in_service.run("rerun").stdout
    assert in_service.state() == (["alice", "colleague"], "alice", "kept", {1: 7})


@pytest.mark.parametrize("boots_first", [True, False])
@pytest.mark.parametrize(("hardware", "identity"), [({}, "kept"), ({"uuid": 2}, "renewed")])
@pytest.mark.slow
def test_a_new_instance_after_the_swap(in_service, boots_first, hardware, identity):
    if boots_first:
        in_service.run()
        assert in_service.state() == AS_CLOUD_INIT_LEFT_IT
    in_service.move(**hardware)
    in_service.seed("two", "bob", addresses={1: 8})
    assert "runcmd" in in_service.run().stdout
    owners = ["colleague", "bob"] if boots_first else ["alice", "colleague", "bob"]
    assert in_service.state() == (owners, "bob", identity, {1: 8})
    assert not in_service.read(CLOUD_INITS_NETWORK)


@pytest.mark.parametrize(
    ("recorded", "id", "is_new"),
    [
        ("one", "one", False),
        ("ONE", "one", False),
        ("one", "two", True),
        ("one", None, True),
        ("nocloud", None, False),
        ("nocloud", "two", True),
    ],
)
@pytest.mark.slow
def test_an_image_whose_packages_were_swapped_offline(in_service, recorded, id, is_new):
    shutil.rmtree(in_service.node / state.DIRECTORY)
    in_service.node.write("/var/lib/cloud/data/instance-id", recorded)
    in_service.seed(id, "bob")
    in_service.run()
    assert in_service.state()[1:3] == (("bob", "renewed") if is_new else ("edited since", "kept"))


@pytest.mark.slow
def test_an_edit_that_cloud_init_was_told_to_ignore_is_not_applied(in_service):
    shutil.rmtree(in_service.node / state.DIRECTORY)
    in_service.node.write("/etc/cloud/cloud-init.disabled", "")
    in_service.seed("two", "bob")
    in_service.node.run("ebc-apply", "--installed")
    assert "runcmd" not in in_service.run().stdout
    assert in_service.state() == AS_CLOUD_INIT_LEFT_IT


@pytest.mark.slow
def test_reset_asks_for_a_first_boot_all_the_same(in_service):
    in_service.run("reset")
    assert "runcmd" in in_service.run().stdout
    assert in_service.state()[1:3] == ("alice", "kept")


@pytest.mark.as_root
@pytest.mark.parametrize("boots_first", [True, False])
@pytest.mark.slow
def test_a_rerun_after_the_swap_repeats_no_password_and_no_append(in_service, boots_first):
    in_service.seed("one", "alice")
    in_service.node.write(
        f"{SEED}/user-data",
        "#cloud-config\npassword: first\nwrite_files:\n"
        '- {path: /etc/app, append: true, content: "added\\n"}\n'
        "- {path: /etc/binary, append: true, encoding: b64, content: /wA=}\n",
    )
    kept = {
        "/etc/shadow": f"core:{hash_with('changed')}:20000::::::\n".encode(),
        "/etc/app": b"before\nadded\nafter\n",
        "/etc/binary": b"before\xff\0",
    }
    for path, data in kept.items():
        in_service.node.write(path, data)
    if boots_first:
        in_service.run()
    in_service.run("rerun")
    assert {path: (in_service.node / path).read_bytes() for path in kept} == kept
    in_service.seed("one", "alice", "password: second\n")
    in_service.run("rerun")
    assert (in_service.node / "/etc/shadow").read_bytes() != kept["/etc/shadow"]


@pytest.mark.slow
def test_undoing_an_edit_that_failed_at_the_swap_ends_safe_mode(in_service):
    drop_in = "/etc/ssh/sshd_config.d/00-early-boot-config.conf"
    in_service.node.write("/etc/ssh/sshd_config", "Include /etc/ssh/sshd_config.d/*.conf\n")
    in_service.seed("two", "bob", BROKEN, {1: 8})
    assert "SAFE MODE" in in_service.run(code=1).stderr
    assert in_service.read(drop_in)
    in_service.seed("one", "alice", addresses={1: 7})
    assert "runcmd" not in in_service.run().stdout
    assert in_service.state() == (*AS_CLOUD_INIT_LEFT_IT[:3], {1: 7})
    assert not in_service.read(drop_in)


@pytest.mark.slow
@pytest.mark.parametrize("then", [("one", "alice"), ("two", "bob"), ("three", "carol")])
def test_after_the_files_of_an_edit_failed_at_the_swap_only_a_new_id_runs_commands(
    in_service, then
):
    in_service.seed("two", "bob", UNWRITABLE, {1: 8})
    for _ in range(2):
        assert "SAFE MODE" in in_service.run(code=1).stderr
    id, owner = then
    in_service.seed(id, owner, addresses={1: 7})
    assert ("runcmd" in in_service.run().stdout) == (id != "one")
    owners = list(dict.fromkeys(["alice", "colleague", owner]))
    assert in_service.state() == (owners, owner, "kept", {1: 7})
    assert in_service.run("status").stdout.startswith("ok")


@pytest.mark.slow
@pytest.mark.as_root
@pytest.mark.parametrize(("flaw", "command"), [(BROKEN, "boot"), (UNWRITABLE, "rerun")])
def test_undoing_an_edit_that_failed_at_the_swap_puts_the_password_back(in_service, flaw, command):
    in_service.node.write("/etc/shadow", f"core:{(own := hash_with('changed'))}:20000::::::\n")
    in_service.seed("two", "bob", f"{flaw}password: second\n")
    in_service.run(code=1)
    assert in_service.read("/etc/shadow").split(":")[1] != own
    in_service.seed("one", "alice", "password: first\n")
    in_service.run(command)
    assert in_service.read("/etc/shadow").split(":")[1] == own
