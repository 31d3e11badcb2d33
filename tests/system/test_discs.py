"""Discs mounted by label, a kernel URL and a credential, in booted guests."""

import base64
import json

import pytest

from support.node import MARKER, SETTINGS
from support.publishing import PROGRAM
from system.rig import seed_makers
from system.rig.commands import run
from system.rig.guest import iso, vfat

pytestmark = pytest.mark.long

MEDIA = "/run/early-boot-config/media"
SITE_PROVIDER = f"""#!/bin/sh
# ebc-when: file {MEDIA}/seed/*
# ebc-when: file {MEDIA}/*/answer
printf '{{"json": {{"vfat": "%s", "udf": "%s"}}, "desc": "site"}}' \\
    "$(cat {MEDIA}/seed/a-long-name)" "$(cat {MEDIA}/*/answer)"
"""


def damaged(image):
    """blkid still reads the label, but the root directory is past the end of the disc."""
    with image.open("r+b") as file:
        file.seek(16 * 2048 + 158)
        file.write(b"\xff\xff\xff\x00\x00\xff\xff\xff")
    return image


def test_qemu_reads_discs_by_label(node, new_guest, tmp_path):
    node.run(PROGRAM, "iso", "-", "-o", node / "plain.iso", stdin="settings.motd = 'plain'")
    node.run(PROGRAM, "iso", "-", "-o", node / "ovf.iso", "--ovf", stdin="settings.motd = 'ovf'")
    (blank := tmp_path / "blank.iso").write_bytes(bytes(1 << 20))
    disks = {
        "seed": vfat(tmp_path / "seed.img", "SEED", {"a-long-name": "read"}),
        "other": vfat(tmp_path / "other.img", "OTHER", {"answer": "must not be mounted"}),
        "ovf": node / "ovf.iso",
    }
    drives = [
        node / "plain.iso",
        iso(tmp_path / "udf.iso", {"answer": "read"}, "-udf", "-V", ".._Odd One"),
        damaged(iso(tmp_path / "unrelated.iso", {"a": ""}, "-V", "UNRELATED")),
        blank,
    ]
    bad = damaged(iso(tmp_path / "bad.iso", {"user-data": ""}, "-V", "USER_DATA"))
    files = {"/etc/early-boot-config/data-providers.d/50-site": SITE_PROVIDER}
    guest = new_guest("qemu", files=files | {"/opt/bad.iso": bad.read_bytes()}, disks=disks)
    script = f"""
    section plain; cat {SETTINGS}
    section mounts; findmnt -rn -o TARGET,FSTYPE,VFS-OPTIONS | grep ^{MEDIA} | sort
    section stranger; setpriv --reuid 65534 cat {MEDIA}/seed/a-long-name || true
    again() {{ early-boot-config reset >/dev/null 2>&1; systemctl restart early-boot-config; }}

    # Without the first disc, and with the FAT volume already mounted by its owner.
    umount {MEDIA}/user_data {MEDIA}/seed; echo 1 >/sys/block/sr0/device/delete
    mount /dev/disk/by-id/virtio-seed /mnt
    again; section ovf; cat {SETTINGS}

    section bad; losetup --find /opt/bad.iso
    again || true; test ! -e {MARKER}
    """
    boot = guest.boot(script, cdroms=drives)
    for kind in ("plain", "ovf"):
        assert json.loads(boot.section(kind)) == {"motd": kind, "vfat": "read", "udf": "read"}
    mounted = {r"%2e._odd\x20one": "udf", r"ovf\x20env": "iso9660"}
    mounted |= {"seed": "vfat", "user_data": "iso9660"}
    assert set(boot.section("mounts").splitlines()) == {
        f"{MEDIA}/{name} {kind} ro,nosuid,nodev,noexec,relatime" for name, kind in mounted.items()
    }
    assert "Permission denied" in boot.section("stranger")
    assert "warn: cannot mount the disc 'unrelated'" in boot.console
    assert "error: cannot mount the disc 'user_data' in /dev/loop0" in boot.console


def test_generic_layers_its_local_sources_past_a_udf_disc_and_opens_no_login(new_guest, tmp_path):
    run("mkudffs", "--new-file", "--blocksize=2048", "--label=Pure", tmp_path / "udf.img", 1024)
    hybrid = iso(
        tmp_path / "both.iso", {"user-data": "settings.motd = 'once'"}, "-udf", "-V", "USER_DATA"
    )
    meta_data = "local-hostname: web-1\npublic-keys: [ssh-ed25519 AAAAC3Nz]\n"
    seed = seed_makers.cloud_localds(tmp_path / "seed", "settings.seed = 1", meta_data, "", "vfat")
    credential = base64.b64encode(b"settings.credential = 1").decode()
    script = f"""
    section mounts; findmnt -rn -o TARGET,FSTYPE | grep media/ | sort
    section settings; cat {SETTINGS}
    section door; hostname; ls /home
    section key; systemctl start ssh; ssh-keyscan -T60 -ted25519 127.0.0.1 2>/dev/null
    """
    boot = new_guest("generic", disks={"hybrid": hybrid, "seed": seed}).boot(
        script,
        cdroms=[tmp_path / "udf.img"],
        kernel_args="early-boot-config.url=data:,settings.url=1",
        smbios=[
            "type=1,serial=ds=nocloud;i=by-serial",
            f"type=11,value=io.systemd.credential.binary:early-boot-config.user-data={credential}",
        ],
    )
    assert boot.section("mounts").splitlines() == [
        *("/media/cdrom udf", f"{MEDIA}/cidata vfat", f"{MEDIA}/pure udf", f"{MEDIA}/user_data udf")
    ]
    settings = json.loads(boot.section("settings"))
    assert settings.pop("platform")["instance-id"] == "by-serial"
    assert settings == {"motd": "once", "seed": 1, "url": 1, "credential": 1}
    assert len(door := boot.section("door").split()) == 1 and door != ["web-1"]
    assert boot.section("key").startswith("127.0.0.1 ssh-ed25519 ")
