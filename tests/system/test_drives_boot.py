"""One guest with one thing after another in its CD drive, ebc-publish's images among them."""

import json

import pytest

from support.ignition import config, file
from support.node import DEFAULTS, MARKER, SETTINGS
from support.publishing import PROGRAM
from system.rig.guest import iso

pytestmark = pytest.mark.long

REPORT = f"""
section settings; cat {SETTINGS}; test -e {MARKER}
section failed; systemctl list-units --failed --plain --no-legend
section waited; journalctl -b -o cat | grep -i -e 'timed out' -e 'timeout for' || true
section file; cat /etc/common || true; echo
section disc; ls /media/cdrom | xargs
section stranger; setpriv --reuid 65534 cat /media/cdrom/user-data || true
section reset; early-boot-config reset; rm -f /etc/common
"""


def test_an_empty_drive_a_foreign_disc_and_each_kind_of_image(node, new_guest, tmp_path):
    guest = new_guest("vmware", "nocloud", files={DEFAULTS: 'settings.motd = "default"'})

    def boot_with(*drives, motd):
        boot = guest.boot(REPORT, cdroms=drives)
        assert json.loads(boot.section("settings"))["motd"] == motd
        assert (boot.section("failed"), boot.section("waited")) == ("", "")
        return boot

    boot_with(None, motd="default")

    (not_an_iso := tmp_path / "raw").write_bytes(b'settings.motd = "raw"'.ljust(1 << 20))
    boot_with(not_an_iso, motd="default")

    # With Rock Ridge, this disc says that anyone may read its file.
    disc = iso(tmp_path / "cd.iso", {"user-data": 'settings.motd = "cd"'}, "-rock", "-joliet")
    installer = iso(tmp_path / "os.iso", {"loader": bytes(2048)}, "-b", "loader", "-no-emul-boot")
    assert "Permission denied" in boot_with(disc, installer, motd="cd").section("stranger")

    common = node.write("/common.ign", config(files=[file("/etc/common", "from the disc")]))
    kinds = {"user-data": [], "ovf-env.xml": ["--ovf"], "meta-data user-data": ["--nocloud"]}
    for name, flags in kinds.items():
        image = node / "disc.iso"
        node.run(PROGRAM, "iso", common, "-", "-o", image, *flags, stdin=f"settings.motd='{name}'")
        boot = boot_with(image, motd=name)
        assert (boot.section("file"), boot.section("disc")) == ("from the disc", name)
