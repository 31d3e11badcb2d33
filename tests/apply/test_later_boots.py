"""Each later boot of a machine that follows its instance: reboots, edits and clones."""

import json
import shutil

import pytest

from ebc_core import state
from support.credentials import hash_with
from support.instances import (
    ALICE,
    BROKEN,
    CLOUD,
    OWN_NETWORK,
    SEED,
    Machine,
    booted,
    files_of,
    key,
    slow,
)
from support.kills import cut_short
from support.node import REPOSITORY, USER_DATA, Node
from support.platforms import PLATFORMS, URL
from support.servers import free_port


@pytest.fixture
def machine(node):
    return booted(node)


def test_an_ordinary_reboot_reads_no_user_data_and_writes_only_how_it_went(node):
    machine = Machine(node)
    machine.seed("one", "alice", addresses={1: 7})
    node.write(f"{SEED}/user-data", f"#cloud-config\nssh_authorized_keys: [{key('alice')}]\n")
    machine.run()
    machine.seed("one", "bob", BROKEN, {1: 8})
    before = files_of(node)
    assert machine.run().stdout == "early-boot-config: verdict: ok\n"
    written = {path.name for path, _ in files_of(node).items() ^ before.items()}
    assert written == {"status.json", "result.json", "boot-finished", "last-apply-disks.json"}


@pytest.mark.parametrize("hardware", [slow({}), slow({"uuid": 2}), {"uuid": 2, "links": [2]}])
@pytest.mark.parametrize("silence", ["ejected", slow("unreadable")])
def test_silence_never_makes_a_new_instance(machine, hardware, silence):
    machine.eject()
    if silence == "unreadable":
        machine.node.write(f"{SEED}/meta-data", "instance-id: [")
    machine.move(**hardware)
    machine.run(code=int(bool(hardware)))
    assert machine.state() == (*ALICE[:3], {1: 7} | ({2: "DHCP"} if "links" in hardware else {}))
    machine.run("rerun", code=1)
    assert machine.state()[:3] == ALICE[:3]
    machine.seed("two", "bob")
    machine.run()
    assert machine.state()[:3] == (["bob"], "bob", "renewed" if hardware else "kept")


@pytest.mark.slow
def test_the_same_id_on_other_hardware_is_the_same_instance(machine):
    machine.move(uuid=2, links=[2])
    machine.seed("one", "bob", addresses={2: 8})
    machine.run()
    assert machine.state() == (*ALICE[:3], {2: 8})
    machine.seed("two", "bob", addresses={2: 8})
    machine.run()
    assert machine.state() == (["bob"], "bob", "kept", {2: 8})


@pytest.mark.parametrize("command", ["boot", slow("rerun")])
@pytest.mark.parametrize(
    ("hardware", "identity"),
    [
        ({}, "kept"),
        slow({"links": [1, 3]}, "kept"),
        ({"uuid": 2}, "renewed"),
        slow({"links": [2]}, "renewed"),
    ],
)
def test_a_new_id_renews_the_identity_only_on_other_hardware(machine, command, hardware, identity):
    link = hardware.get("links", [1])[0]
    machine.move(**hardware)
    machine.seed("two", "bob", addresses={link: 8})
    machine.run(command)
    assert machine.state() == (["bob"], "bob", identity, {link: 8})
    machine.take_identity()
    machine.run()
    assert machine.identity() == "kept"


@pytest.mark.slow
def test_hardware_without_a_uuid_is_unknown(node):
    machine = Machine(node)
    shutil.rmtree(node / "/sys/class/dmi")
    for id, owner in (("one", "alice"), ("two", "bob")):
        machine.take_identity()
        machine.seed(id, owner)
        machine.run()
    assert machine.state() == (["bob"], "bob", "renewed", {1: "DHCP"})


@pytest.mark.parametrize("source", ["a seed without an id", "a file"])
@pytest.mark.slow
def test_the_uuid_serves_where_there_is_no_id(node, source):
    machine = Machine(node)

    def boot_as(owner):
        machine.seed(None, owner)
        if source == "a file":
            node.write(USER_DATA, machine.read(f"{SEED}/user-data"))
            machine.eject()
        machine.run()

    boot_as("alice")
    machine.take_identity()
    machine.move(links=[2])
    boot_as("bob")
    assert machine.state() == (*ALICE[:3], {2: "DHCP"})
    machine.move(uuid=2)
    boot_as("bob")
    assert machine.state() == (["bob"], "bob", "renewed", {2: "DHCP"})


def test_a_clone_whose_user_data_fails_opens_only_to_its_own_owner(machine):
    machine.move(uuid=2, links=[2])
    machine.seed("two", "bob", BROKEN, {2: 8})
    assert "SAFE MODE" in machine.run(code=1).stderr
    assert machine.state() == (["bob"], "alice", "renewed", {2: 8})


@pytest.mark.slow
def test_a_clone_keeps_the_host_keys_if_its_user_data_says_so(machine):
    machine.move(uuid=2)
    machine.seed("two", "bob", "ssh_deletekeys: false\n")
    machine.run()
    assert machine.read("/etc/ssh/ssh_host_ed25519_key") and not machine.read("/etc/machine-id")


@pytest.mark.as_root
@pytest.mark.parametrize("is_of_the_last_release", [False, True])
@pytest.mark.slow
def test_a_clone_loses_a_password_that_its_original_has_changed(node, is_of_the_last_release):
    machine = booted(node, more="password: first\n")
    if is_of_the_last_release:
        (node / state.GIVEN).unlink()
    node.write("/etc/shadow", f"core:{hash_with('changed')}:1::::::\n")
    machine.move(uuid=2)
    machine.seed("two", "bob")
    machine.run()
    assert "$" not in machine.read("/etc/shadow")


@pytest.mark.parametrize("command", ["boot", "rerun"])
@pytest.mark.slow
def test_without_the_setting_only_a_gather_on_a_moved_disk_renews_anything(node, command):
    machine = Machine(node)
    node.write("/etc/early-boot-config/user-data.d/10-cloud.toml", machine.read(CLOUD))
    node.write(
        "/etc/early-boot-config/user-data.d/30.toml", "settings.provision.follow-instance = false"
    )
    machine.seed("one", "alice", addresses={1: 7})
    machine.run()
    machine.take_identity()
    machine.move(uuid=2)
    machine.seed("two", "bob", addresses={1: 7})
    assert "has moved" in machine.run(code=1).stderr
    assert machine.state() == ALICE
    if command == "boot":
        machine.run("reset")
    machine.run(command)
    assert machine.state() == (["bob"], "bob", "renewed", {1: 7})


@pytest.mark.slow
def test_user_data_cannot_turn_it_on(node):
    node.write(USER_DATA, "settings.provision.follow-instance = true")
    assert "has no effect in user data" in node.ebc("--variant=metal", "boot").stderr
    assert not (node / state.FOLLOWING).exists()


def test_a_clone_with_a_clusters_keys_keeps_its_services_down(machine):
    machine.node.write(state.CLUSTER_SYNC, '{"version": 1}')
    machine.move(uuid=2, links=[2])
    machine.seed("two", "bob")
    machine.run(code=1)
    assert machine.state() == (["bob"], "bob", "renewed", {2: "DHCP"})
    assert "a cluster's keys" in machine.run("status", code=1).stdout
    for command in ("prepare", "reconcile", "bootstrap", "watch"):
        assert "a cluster's keys" in machine.node.run("ebc-cluster", command, code=1).stderr
    (machine.node / state.CLUSTER_CLONED).unlink()
    machine.run("status")


@pytest.mark.slow
def test_a_machine_of_the_last_release_stays_as_it_is_and_is_followed(machine):
    for name in (state.INSTANCE, state.FOLLOWING):
        (machine.node / name).unlink()
    machine.seed("one", "bob", addresses={1: 8})
    machine.run()
    assert machine.state() == ALICE
    machine.seed("two", "bob", addresses={1: 8})
    machine.run()
    assert machine.state() == (["bob"], "bob", "kept", {1: 8})


@pytest.mark.parametrize("has_moved", [False, True])
@pytest.mark.slow
def test_an_upgrade_acts_on_no_change_that_came_before_it(machine, has_moved):
    for name in (state.INSTANCE, state.FOLLOWING):
        (machine.node / name).unlink()
    machine.move(uuid=2 if has_moved else 1)
    machine.seed("two", "bob")
    machine.install()
    for _ in range(2):
        machine.run(code=int(has_moved))
        assert machine.state() == ALICE
    machine.move(uuid=3 if has_moved else 1)
    machine.seed("three", "bob")
    machine.run()
    assert machine.state()[:3] == (["bob"], "bob", "renewed" if has_moved else "kept")


@pytest.mark.slow
def test_the_stored_record_opens(machine):
    shutil.copy(REPOSITORY / "tests/stored/0.3.0/instance.json", machine.node / state.INSTANCE)
    machine.seed("two", "bob")
    machine.run()
    assert machine.state() == ALICE


def _marked(name):
    pace = {"aws": [], "gce": [pytest.mark.slow]}.get(name, [pytest.mark.long])
    return pytest.param(name, marks=pace + [pytest.mark.as_root] * (name == "scaleway"))


@pytest.mark.parametrize("name", [_marked(name) for name in PLATFORMS if name != "lxd"])
def test_a_service_is_asked_only_on_other_hardware(node, serve, name):
    machine, platform = Machine(node, name), PLATFORMS[name]
    node.dmi(**platform.dmi)
    first, second = platform.facts["instance-id"], "4711"

    def launch(id, owner):
        handle = platform.service(
            f'settings.provision.files."/etc/owner".contents = "{owner}"'.encode()
        )

        def with_the_id(request):
            status, body = handle(request)
            text = body if isinstance(body, str) else body.decode()
            return status, text.replace(first, id)

        node.env |= {URL: (server := serve(with_the_id)).url, "AWS_EC2_METADATA_DISABLED": ""}
        return server

    launch(first, "alice")
    machine.run()
    machine.take_identity()
    server = launch(second, "bob")
    machine.run()
    assert (server.requests, machine.state()[1:3]) == ([], ("alice", "kept"))
    machine.move(uuid=2, links=[2])
    node.env |= {URL: f"http://127.0.0.1:{free_port()}", "EARLY_BOOT_CONFIG_TIMEOUT": "0.1"}
    machine.run(code=1)
    assert machine.state()[1:] == ("alice", "kept", {2: "DHCP"})
    del node.env["EARLY_BOOT_CONFIG_TIMEOUT"]
    launch(second, "bob")
    machine.run()
    assert machine.state()[1:3] == ("bob", "renewed")


@pytest.mark.parametrize("step", [slow(17), pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.parametrize(("hardware", "identity"), [({}, "kept"), ({"uuid": 2}, "renewed")])
def test_the_next_boot_finishes_what_a_kill_cut_short(machine, tmp_path, hardware, identity, step):
    machine.move(**hardware)
    machine.seed("two", "bob", addresses={1: 8})
    original = machine.node.root
    for count in range(0, 1000, step):
        machine.node = Node(shutil.copytree(original, tmp_path / str(count), symlinks=True))
        done = cut_short(machine.node, count, "early-boot-config", "--variant=nocloud", "boot")
        machine.run()
        assert machine.state() == (["bob"], "bob", identity, {1: 8}), count
        assert json.loads(machine.read(state.INSTANCE))["generation"] == 1, count
        if done.returncode == 0:
            break
    assert count > 20


WAYS_IN = {"/etc/sudoers.d/ops": "core ALL=(ALL) ALL\n", OWN_NETWORK: "[Match]\nName=eth9\n"}


@pytest.mark.parametrize(("hardware", "left"), [({"uuid": 2}, []), slow({}, [OWN_NETWORK])])
def test_a_new_instance_loses_the_ways_in_that_the_last_release_wrote(node, hardware, left):
    machine = Machine(node)
    machine.seed("one", "alice")
    entries = [{"path": path, "content": text} for path, text in WAYS_IN.items()]
    node.write(f"{SEED}/user-data", f"#cloud-config\nwrite_files: {json.dumps(entries)}\n")
    machine.run()
    paths = json.loads(machine.read(state.GIVEN))["paths"]
    for each in paths.values():
        del each["is_new"], each["is_secret"]
    node.write(f"{state.DIRECTORY}/written.json", json.dumps({"version": 1, "paths": paths}))
    (node / state.GIVEN).unlink()
    machine.move(**hardware)
    machine.seed("two", "bob")
    machine.run()
    assert list(filter(machine.read, WAYS_IN)) == left
