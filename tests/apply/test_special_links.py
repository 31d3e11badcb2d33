"""Links that need care: the root's own, those that share a MAC address, and InfiniBand."""

import pytest

from support.network import (
    MAC,
    NETWORK_MANAGER,
    NETWORKD,
    OTHER_MAC,
    add_link,
    add_manager,
    apply_network,
    rendered,
)

IBFT = {"/sys/firmware/ibft/target0/flags": "3\n"}
BY_MAC = {"match": {"macaddress": MAC}, "dhcp4": True}


@pytest.mark.parametrize(
    ("files", "mac", "is_kept"),
    [
        ({"/run/net-ens4.conf": "DEVICE=ens4\n"}, OTHER_MAC, True),
        ({"/run/initramfs/open-iscsi.interface": "ens4\n"}, OTHER_MAC, True),
        (IBFT | {"/sys/firmware/ibft/ethernet0/mac": OTHER_MAC}, OTHER_MAC, True),
        (IBFT, MAC, True),
        ({"/sys/firmware/ibft/target0/flags": "1\n"}, MAC, False),
    ],
)
def test_the_fallback_keeps_the_configuration_of_the_roots_link(node, files, mac, is_kept):
    add_manager(node, NETWORKD)
    add_link(node, "ens3", MAC)
    add_link(node, "ens4", OTHER_MAC)
    for path, text in files.items():
        node.write(path, text)
    assert apply_network({"fallback": True}) == []
    text = rendered(node)["fallback.network"]
    assert mac in text and ("KeepConfiguration=yes" in text) == is_kept


def test_the_roots_link_is_not_taken_down_for_a_new_name(node):
    add_manager(node, NETWORKD)
    add_link(node, "ens3", MAC)
    node.write("/run/initramfs/open-iscsi.interface", "ens3\n")
    (warning,) = apply_network({"ethernets": {"a": BY_MAC | {"set-name": "eth0"}}})
    assert "set-name is not followed" in warning and list(rendered(node)) == ["a.network"]
    assert "KeepConfiguration=yes" in rendered(node)["a.network"]


@pytest.mark.parametrize(("root", "is_renamed"), [("/dev/nfs", False), ("/dev/sda1", True)])
def test_a_link_from_the_kernel_command_line_is_renamed_unless_the_root_is_on_it(
    node, root, is_renamed
):
    add_manager(node, NETWORKD)
    add_link(node, "ens3", MAC)
    node.write("/run/net-ens3.conf", "DEVICE=ens3\n")
    node.write("/proc/cmdline", f"ip=dhcp root={root}\n")
    apply_network({"ethernets": {"a": BY_MAC | {"set-name": "eth0"}}})
    assert ("a.link" in rendered(node)) == is_renamed


@pytest.mark.parametrize("network", [{"fallback": True}, {"ethernets": {"a": BY_MAC}}])
@pytest.mark.parametrize(
    ("driver", "line"), [("virtio_net", "Name=ens3\n"), ("hv_netvsc", "Driver=hv_netvsc\n")]
)
def test_only_the_top_link_of_those_with_one_address_is_matched(node, network, driver, line):
    add_manager(node, NETWORKD)
    add_link(node, "ens3", MAC, driver=driver)
    for name in ("enp0s1", "ens3nsby"):
        add_link(node, name, MAC, driver="mlx5_core")
        (node / f"/sys/class/net/{name}/master").symlink_to("../ens3")
    apply_network(network)
    (text,) = rendered(node).values()
    assert line in text and MAC in text


def test_infiniband_is_found_by_the_six_bytes_that_openstack_gives(node):
    add_manager(node, NETWORK_MANAGER)
    add_link(node, "ib0", long := "80:00:02:08:fe:80:00:00:00:00:00:00:52:54:00:03:00:00:00:01")
    assert apply_network({"ethernets": {"a": BY_MAC}}) == []
    assert f"[infiniband]\nmac-address={long}\n" in rendered(node)["a.nmconnection"]


def test_wake_on_lan_does_not_rest_on_a_name_that_udev_has_yet_to_give(node):
    add_manager(node, NETWORKD)
    add_link(node, "ens3", MAC)
    apply_network({"ethernets": {"ens3": {"wakeonlan": True}}})
    assert f"[Match]\nPermanentMACAddress={MAC}\n\n" in rendered(node)["ens3.link"]


def test_a_link_that_is_off_stays_down_and_the_fallback_takes_another(node):
    add_manager(node, NETWORKD)
    add_link(node, "ens3", MAC)
    add_link(node, "ens4", OTHER_MAC)
    apply_network({"fallback": True, "ethernets": {"a": BY_MAC | {"activation-mode": "off"}}})
    assert "ActivationPolicy=always-down" in rendered(node)["a.network"]
    assert OTHER_MAC in rendered(node)["fallback.network"]
