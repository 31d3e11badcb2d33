"""The socket. test_platforms.py holds the service to the cases that all services share."""

import pytest

from support import servers
from support.node import HI, OK
from support.seeds import MEDIA, facts, layers_of, write_files

META = "#cloud-config\ninstance-id: c-1\nlocal-hostname: c1\n"
PAGES = {"/1.0/meta-data": META, "/1.0/config/cloud-init.user-data": OK}


@pytest.fixture
def agent(node, serve, monkeypatch):
    def start(pages, name="lxd"):
        (folder := node / f"/dev/{name}").mkdir(parents=True)
        monkeypatch.chdir(folder)  # A socket's whole path may be too long to bind.
        return serve(servers.site(pages), "./sock")

    return start


@pytest.mark.parametrize("name", ["lxd", "incus"])
def test_new_keys_win_over_old_ones_and_user_data_over_vendor_data(node, agent, name):
    older = {"user.user-data": "settings.old = 1", "user.vendor-data": "settings={motd='v', v=1}"}
    agent(PAGES | {f"/1.0/config/{key}": value for key, value in older.items()}, name)
    assert node.provide("lxd") == HI | {"v": 1}
    assert facts(node, "lxd") == {"name": "lxd", "instance-id": "c-1", "hostname": "c1"}


def test_only_a_port_of_lxd_means_that_an_agent_is_worth_waiting_for(node, agent):
    port = node.write("/sys/class/virtio-ports/vport1p1/name", "org.qemu.guest_agent.0\n")
    assert node.provide("lxd") is None
    port.write_text("org.linuxcontainers.incus\n")
    assert "/dev/incus/sock" in node.refusal("lxd", env={"EARLY_BOOT_CONFIG_TIMEOUT": "0.3"})
    with node.start("lxd-user-data-provider", "--log-level", "trace") as provider:
        assert "sock" in provider.stderr.readline()
        agent(PAGES, "incus")
        assert '"motd": "hi"' in provider.stdout.read()


def test_a_seed_takes_the_place_of_the_agent_and_is_delivered_once(node, agent):
    node.write("/dev/virtio-ports/com.canonical.lxd", "")
    write_files(node, f"{MEDIA}/cidata", {"user-data": OK, "meta-data": META})
    assert layers_of(node) == ["35-nocloud-facts", "40-nocloud"]
    agent(PAGES)
    assert layers_of(node) == ["35-lxd-facts", "35-nocloud-facts", "40-nocloud"]
