"""Which discs are mounted, and where. tests/system/test_discs.py mounts them."""

import sys
from types import SimpleNamespace

import pytest

from ebc_core.runtime.errors import Failure
from ebc_orchestrator import discs
from ebc_orchestrator.discover import Choice
from ebc_orchestrator.discs import Volume, choose
from support.node import REPOSITORY


@pytest.mark.parametrize(
    ("file_system", "label", "optical", "expected"),
    [
        ("vfat", "CIDATA", False, [("cidata", True)]),
        ("udf", "rd_rdfe.1", True, [("rd_rdfe.1", True)]),
        ("iso9660", "Fedora 41", True, [("fedora 41", False)]),
        ("iso9660", "Fedora 41", False, []),
        ("vfat", "EFI", False, []),
        ("ext4", "cidata", False, []),
        ("", "", True, []),
        ("iso9660", "", True, [("sr0", False)]),
        ("iso9660", "..", True, [("%2e.", False)]),
        ("iso9660", "../Etc\n%É\udcff", True, [("%2e.%2fetc%0a%25é%dcff", False)]),
    ],
)
def test_only_optical_discs_and_named_labels_are_chosen(file_system, label, optical, expected):
    chosen = choose([Volume("/dev/sr0", file_system, label, optical)], {"cidata", "rd_*", "*"})
    assert [(disc.folder, disc.named) for disc in chosen] == expected


def test_only_azures_disc_may_be_one_that_cannot_be_mounted(node, monkeypatch, capfd):
    def mount(label):
        monkeypatch.setattr(discs, "_volumes", lambda _: [Volume("/dev/sr0", "udf", label, True)])
        discs.mount_discs(Choice())

    def refuse(*_):
        raise Failure("unknown filesystem type 'udf'")

    monkeypatch.setattr(discs, "labels_wanted", lambda _: {"rd_rdfe_*", "cidata"})
    monkeypatch.setattr(discs, "node", SimpleNamespace(is_live=lambda: True))
    monkeypatch.setattr(discs, "udev", SimpleNamespace(settle=str))
    monkeypatch.setattr(discs, "_mount_the_cd_rom", str)
    monkeypatch.setattr(discs, "_mount", refuse)
    mount("rd_rdfe_stable.161212")
    assert "so only the service is read" in capfd.readouterr().err
    with pytest.raises(Failure, match="cannot mount the disc 'cidata'"):
        mount("cidata")


def test_a_second_disc_with_the_same_label_gets_a_warning(capfd):
    volumes = [Volume(f"/dev/vd{letter}", "vfat", "cidata", False) for letter in "ab"]
    assert [disc.volume.device for disc in choose(volumes, {"cidata"})] == ["/dev/vdb"]
    assert "/dev/vda is not read" in capfd.readouterr().err


def test_the_labels_come_from_the_providers_that_are_in_force(node):
    command = (sys.executable, REPOSITORY / "orchestrator/bin/mount-discs")
    node.shell_provider("10-plain", "# ebc-when: file /media/cdrom")
    assert node.run(*command).stderr == ""
    when = "# ebc-when: file /run/early-boot-config/media"
    node.shell_provider("20-two", f"{when}/a b/*\n{when}/c")
    node.shell_provider("30-malformed", "# ebc-when: never")
    node.shell_provider("40-masked", f"{when}/d/*", folder="/usr/share")
    (node / "etc/early-boot-config/data-providers.d/40-masked").symlink_to("/dev/null")
    assert node.run(*command).stderr.endswith("providers ask for: a b, c\n")
