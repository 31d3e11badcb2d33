"""The network after the first boot: new links, and a file that has replaced the fallback."""

import json

import pytest

from support.instances import (
    ALICE,
    OWN_NETWORK,
    SEED,
    Machine,
    booted,
    slow,
)


@pytest.fixture
def machine(node):
    return booted(node)


def test_a_link_that_is_attached_later_gets_the_platforms_settings(machine):
    machine.move(links=[1, 2])
    machine.seed("one", "bob", addresses={1: 7, 2: 8})
    machine.run()
    assert machine.state() == (*ALICE[:3], {1: 7, 2: 8})


@pytest.mark.slow
def test_a_new_mac_address_gets_the_fallback(node):
    machine = booted(node, addresses={})
    machine.move(links=[2])
    machine.run()
    assert machine.state() == (*ALICE[:3], {2: "DHCP"})


@pytest.mark.parametrize(
    ("own", "entry", "follows_leases"),
    [
        (STATIC := "Address=192.0.2.9/24\nGateway=192.0.2.254", "", False),
        slow("DHCP=yes", "", True),
        slow("DHCP=yes\n[DHCPv4]\nUseDNS=no", "", False),
        slow(STATIC, "addresses = ['198.51.100.7/24']", False),
        slow(STATIC, "dhcp4 = true, dhcp4-overrides.use-routes = false", True),
    ],
)
def test_a_network_file_that_replaces_the_fallback_is_no_drift(node, own, entry, follows_leases):
    machine = Machine(node)
    machine.move(links=[1, 2])
    node.write(f"{SEED}/meta-data", "instance-id: one\n")
    text = json.dumps(f"[Match]\nName=eth0\n[Network]\n{own}\n")
    further = f"network.ethernets.eth1 = {{ {entry} }}" if entry else ""
    node.write(
        f"{SEED}/user-data",
        f'[settings.provision]\nfiles."{OWN_NETWORK}".contents = {text}\n{further}',
    )
    machine.run()
    assert bool(machine.read("/etc/systemd/system/ebc-name-servers.path")) == follows_leases
    done = node.ebc("--variant=nocloud", "plan", "--exit-code", code=None)
    assert done.returncode == 0, done.stdout
