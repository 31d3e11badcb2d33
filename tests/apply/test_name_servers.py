"""Name servers reach /etc/resolv.conf where systemd-networkd has no systemd-resolved to tell."""

import re

import pytest

NETWORK = """[settings.provision.network.ethernets.eth0]
addresses = ["192.0.2.7/24"]
nameservers = { addresses = ["192.0.2.53", "2001:db8::53"], search = ["a.test"] }
"""
UNIT = "[Install]\nWantedBy=multi-user.target\n"


@pytest.fixture
def apply(node):
    node.write("/usr/lib/systemd/system/systemd-networkd.service", UNIT)
    node.write("/etc/resolv.conf", "nameserver 198.51.100.1\n")
    return lambda text: node.run("ebc-apply", "--phase", "network", "-", stdin=text)


def test_they_replace_those_of_the_image_once(node, apply):
    apply(NETWORK)
    lines = (node / "/etc/resolv.conf").read_text().splitlines()[1:]
    assert lines == ["nameserver 192.0.2.53", "nameserver 2001:db8::53", "search a.test"]
    assert apply(NETWORK).stdout == ""


def test_a_file_that_the_settings_or_another_program_give_is_left_alone(node, apply):
    own = '[settings.provision.files."/etc/resolv.conf"]\ncontents = "mine"'
    assert "resolv.conf" not in apply(NETWORK + own).stdout
    (node / "/etc/resolv.conf").rename(node / "/etc/theirs")
    (node / "/etc/resolv.conf").symlink_to("theirs")
    assert "have no effect" in apply(NETWORK).stderr
    assert (node / "/etc/resolv.conf").read_text() == "nameserver 198.51.100.1\n"


def test_those_of_a_lease_are_written_until_the_settings_give_their_own(node, apply):
    dhcp = "[settings.provision.network.ethernets.eth0]\ndhcp4 = true\n"
    apply(dhcp)
    link = node / "/etc/systemd/system/paths.target.wants/ebc-name-servers.path"
    script = node / "/etc/early-boot-config/name-servers.sh"
    in_root = re.sub(r"/(?=run/|etc/)", f"{node.root}/", script.read_text())
    for lease, written in (
        ("ADDRESS=192.0.2.7\n", "nameserver 198.51.100.1\n"),
        ("DNS=192.0.2.1 192.0.2.2\n", "nameserver 192.0.2.1\nnameserver 192.0.2.2\n"),
        ("DNS=192.0.2.3\nDOMAINNAME=a.test\n", "nameserver 192.0.2.3\nsearch a.test\n"),
    ):
        node.write("/run/systemd/netif/leases/2", lease)
        node.run("sh", "-c", in_root)
        assert (node / "/etc/resolv.conf").read_text() == written
    assert link.is_symlink() and apply(dhcp).stdout == ""
    apply(dhcp + '[settings.provision.files."/etc/resolv.conf"]\ncontents = "mine"')
    assert not link.is_symlink() and not script.exists()


def test_those_of_routers_and_dhcpv6_are_waited_for(node, apply):
    apply("[settings.provision.network.ethernets.eth0]\naccept-ra = true\n")
    unit = node / "/etc/systemd/system/systemd-networkd.service.wants/ebc-name-servers6.service"
    script = (node / "/etc/early-boot-config/name-servers.sh").read_text()
    state = node.write("/run/systemd/netif/links/3", "DNS=\n")
    router = f"sleep() {{ echo DNS=2001:db8::53 fe80::1 2001:db8::53 >{state}; }}\n"
    node.run("sh", "-c", router + re.sub(r"/(?=run/|etc/)", f"{node.root}/", script), "-", "--wait")
    written = (node / "/etc/resolv.conf").read_text()
    assert written == "nameserver 2001:db8::53\nnameserver fe80::1%3\n" and unit.is_symlink()
    apply(NETWORK)
    assert not unit.is_symlink()
