"""Guests that boot from other projects' seeds, and from a kernel URL and a credential."""

import base64
import json

import pytest

from support.node import SETTINGS
from system.rig import seed_makers
from system.rig.commands import run

ADDRESS = "192.0.2.2"
VENDOR = 'settings.provision.files."/etc/vendor".contents = "from vendor data\\n"'
USER_DATA = 'settings.provision.files."/etc/own".contents = "from user data\\n"'
CLOUD_CONFIG = "#cloud-config\nwrite_files:\n- path: /etc/own\n  content: |\n    from user data\n"
REPORT = f"""
section settings; cat {SETTINGS}
section run; cat /var/lib/early-boot-config/last-run.json
"""
ADD_ADDRESS = f"""
link=$(ip -brief link | grep 52:54:00:00:00:01 | cut -d' ' -f1)
ip address replace {ADDRESS}/24 dev $link; ip link set $link up
"""


def layers(boot):
    rows = json.loads(boot.section("run"))["providers"]
    return [row["name"] for row in rows if row["outcome"] == "data"]


def nocloud(image, key):
    meta_data = f"instance-id: one\nlocal-hostname: web-1\npublic-keys: [{key}]\n"
    return seed_makers.cloud_localds(image, CLOUD_CONFIG, meta_data, VENDOR)


def openstack(image, key):
    meta_data = {"uuid": "one", "hostname": "web-1", "public_keys": {"mine": key}}
    return seed_makers.openstacksdk_drive(image, meta_data, USER_DATA, {"cloud-init": VENDOR})


@pytest.mark.parametrize("make", [nocloud, openstack])
def test_the_owner_logs_in_to_generic_with_cloud(new_guest, private, tmp_path, make):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "owner", "-f", tmp_path / "key")
    disc = make(tmp_path / "disc.iso", (tmp_path / "key.pub").read_text().strip())
    guest = new_guest("generic", "cloud")
    guest.systemctl("enable", "ssh.service")
    private.add_tap("192.0.2.1/24")
    ssh = (
        *("ssh", "-F", "none", "-i", tmp_path / "key", "-oBatchMode=yes", "-oIdentitiesOnly=yes"),
        *(f"-oUserKnownHostsFile={tmp_path}/known", "-oStrictHostKeyChecking=accept-new"),
        f"debian@{ADDRESS}",
        "hostname; sudo -n id -un; cat /etc/own /etc/vendor",
    )
    answers = []
    boot = guest.boot(
        REPORT + ADD_ADDRESS,
        cdroms=[disc],
        network=private,
        while_up=lambda: answers.extend(private.run(*ssh).splitlines()),
    )
    assert answers == ["web-1", "root", "from user data", "from vendor data"]
    name = make.__name__
    assert layers(boot) == ["05-local-drop-ins", f"35-{name}-facts", f"40-{name}"]


@pytest.mark.extra_guest
def test_a_vfat_seed_a_kernel_url_and_a_credential_layer_and_open_no_login(new_guest, tmp_path):
    meta_data = "local-hostname: web-1\npublic-keys: [ssh-ed25519 AAAAC3Nz]\n"
    seed = seed_makers.cloud_localds(tmp_path / "seed", "settings.seed = 1", meta_data, "", "vfat")
    credential = base64.b64encode(b"settings.credential = 1").decode()
    boot = new_guest("generic", disks={"seed": seed}).boot(
        f"{REPORT}section door; hostname; ls /home",
        kernel_args="early-boot-config.url=data:,settings.url=1",
        smbios=[
            "type=1,serial=ds=nocloud;i=by-serial",
            f"type=11,value=io.systemd.credential.binary:early-boot-config.user-data={credential}",
        ],
    )
    settings = json.loads(boot.section("settings"))
    assert settings.pop("platform")["instance-id"] == "by-serial"
    assert settings == {"seed": 1, "url": 1, "credential": 1}
    assert len(door := boot.section("door").split()) == 1 and door != ["web-1"]
