"""ebc-publish's CD images, booted."""

import json

import pytest

from support.ignition import config, file
from support.node import SETTINGS
from support.publishing import PROGRAM
from system.rig.rpms import NAME, installed


@pytest.mark.extra_guest
def test_each_kind_of_image_boots(node, new_guest):
    guest = new_guest("vmware", "nocloud")
    common = node.write("/common.ign", config(files=[file("/etc/common", "from the disc")]))
    script = f"""
    section settings; cat {SETTINGS}
    section file; cat /etc/common; echo
    section disc; ls /media/cdrom | xargs
    section reset; early-boot-config reset; rm /etc/common
    """
    kinds = {"user-data": [], "ovf-env.xml": ["--ovf"], "meta-data user-data": ["--nocloud"]}
    for name, flags in kinds.items():
        image = node / "disc.iso"
        node.run(PROGRAM, "iso", common, "-", "-o", image, *flags, stdin=f"settings.motd='{name}'")
        boot = guest.boot(script, cdroms=[image])
        assert json.loads(boot.section("settings"))["motd"] == name
        assert (boot.section("file"), boot.section("disc")) == ("from the disc", name)


def test_the_package_is_for_a_workstation(node, repository):
    repository.dnf(node.root, "install", "--setopt=tsflags=noscripts", f"{NAME}-publish")
    assert installed(node.root) == {NAME, f"{NAME}-publish", "python3-pyvmomi", "distribution"}
    assert (node / "usr/bin" / PROGRAM).is_file()
