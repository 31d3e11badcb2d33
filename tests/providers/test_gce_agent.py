"""Who looks after the accounts and the host keys on GCE: Google's guest agent, or we."""

import configparser

import pytest

from support import clouds
from support.credentials import KEY
from support.node import USER_DATA

pytestmark = [pytest.mark.slow, pytest.mark.as_root]
AGENT, CONFIG = "google-guest-agent.service", "/etc/default/instance_configs.cfg"
INSTANCE = "/computeMetadata/v1/instance"


def run(node, serve, command, *users, code=0):
    pages = {f"{INSTANCE}/attributes/ssh-keys": "".join(f"{name}:{KEY}\n" for name in users)}
    clouds.put_on(
        node, serve, "gcp", None, pages | {"/computeMetadata/v1/project/attributes/ssh-keys": None}
    )
    node.ebc("--variant", "gcp", command, code=code)
    rules = sorted(path.name.rpartition("-")[2] for path in (node / "/etc/sudoers.d").iterdir())
    return sorted(clouds.keys(node)), rules


@pytest.mark.parametrize(
    ("unit", "config", "users"),
    [
        (AGENT, "", []),
        ("google-guest-agent-manager.service", "", []),
        (AGENT, "[Daemons]\r\naccounts_daemon = False\r\n", ["ann", "debian"]),
        ("other.service", "", ["ann", "debian"]),
    ],
)
def test_the_accounts_are_the_agents_where_it_keeps_them(node, serve, unit, config, users):
    clouds.make_image(node)
    clouds.enable(node, unit)
    node.write(f"{CONFIG}.distro", config)
    assert run(node, serve, "boot", "ann", "cloudinit") == (users, users or ["debian"])


def test_rerun_revokes_a_leavers_key_and_hands_over_to_a_new_agent(node, serve):
    clouds.make_image(node)
    run(node, serve, "boot", "ann", "bob")
    assert run(node, serve, "rerun", "ann") == (["ann"], ["ann", "debian"])
    clouds.enable(node, AGENT)
    node.write("/home/debian/.ssh/authorized_keys", f"# Added by Google\n{KEY}\n")
    assert run(node, serve, "rerun", "ann") == (["debian"], ["debian"])


def test_the_last_key_is_revoked_once_there_is_another_way_in(node, serve):
    clouds.make_image(node)
    run(node, serve, "boot", "ann")
    assert run(node, serve, "rerun", code=1) == (["ann"], ["ann", "debian"])
    assert "nobody else could log in" in node.ebc("status", code=None).stdout
    node.write(USER_DATA, f"#cloud-config\nssh_authorized_keys: [{KEY}]\n")
    assert run(node, serve, "rerun") == (["debian"], ["debian"])


@pytest.mark.parametrize(
    ("is_cloud_image", "true_in", "are_ours"),
    [
        (True, "/unread", True),
        (True, CONFIG, True),  # As the agent's package installs it.
        (False, CONFIG, False),
        (True, f"{CONFIG}.template", False),
    ],
)
def test_whoever_makes_the_host_keys_publishes_them(node, serve, is_cloud_image, true_in, are_ours):
    clouds.make_image(node, is_cloud_image)
    clouds.enable(node, AGENT)
    node.write(true_in, "[InstanceSetup]\nset_host_keys = true\n")
    node.write("/etc/ssh/ssh_host_ed25519_key.pub", f"{KEY}\n")
    path = f"{INSTANCE}/guest-attributes/hostkeys/ssh-ed25519"
    server = clouds.put_on(node, serve, "gcp", None, {path: ""})
    for command in ("gce-hand-over", "gce-hand-over", "gce-check-in"):
        node.run(command)
    agents = configparser.ConfigParser()
    agents.read([node / CONFIG, node / f"{CONFIG}.template"])
    assert agents.getboolean("InstanceSetup", "set_host_keys", fallback=True) != are_ours
    sent = [(each.command, each.path, each.body.decode()) for each in server.requests]
    assert sent == [("PUT", path, KEY.split()[1])] * are_ours


def test_guest_attributes_may_be_off(node, serve):
    node.write("/etc/ssh/ssh_host_ed25519_key.pub", f"{KEY}\n")
    clouds.put_on(node, serve, "gcp", wrap=lambda _: lambda _: (403, ""))
    assert "enable-guest-attributes" in node.run("gce-check-in").stderr
