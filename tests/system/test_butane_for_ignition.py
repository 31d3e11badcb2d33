"""What ebc-publish makes of a Butane file, in the hands of Debian's Ignition."""

import stat

from ebc_publish import payload
from support.credentials import KEY
from system.rig import peers
from system.rig.commands import run

CONFIG = """variant: fcos
version: 1.4.0
storage:
  trees: [{local: tree, path: /opt/t}]
  files:
    - {path: /opt/t/a, mode: 0600}
    - {path: /opt/b, contents: {inline: "é %41"}, append: [local: tree/a]}
"""
WITH_DEVICES = f"""{CONFIG}
  disks: [{{device: /dev/b, wipe_table: true, partitions: [{{number: 1, size_mib: 64}}]}}]
  luks: [{{name: v, device: /dev/b1, clevis: {{tpm2: true}}, key_file: {{inline: k}}}}]
  filesystems: [{{device: /dev/mapper/v, format: xfs, path: /var/a-b, with_mount_unit: true}}]
passwd: {{users: [{{name: ops, no_create_home: true, ssh_authorized_keys: ["{KEY}"]}}]}}
ignition: {{timeouts: {{http_total: 5}}, proxy: {{no_proxy: [a.test]}}}}
"""


def published(folder, text):
    (folder / "tree").mkdir()
    (folder / "tree/a").write_bytes(b"\xff\0")
    (folder / "tree/link").symlink_to("a")
    (folder / "node.bu").write_text(text)
    (folder / "node.ign").write_bytes(payload.load([str(folder / "node.bu")]).data)
    return folder / "node.ign"


def test_ignition_finds_nothing_to_warn_of(tmp_path):
    validate = peers.ignition() / "ignition-validate"
    assert run("sh", "-c", '"$0" "$1" 2>&1', validate, published(tmp_path, WITH_DEVICES)) == ""


def test_ignition_writes_the_files(node, tmp_path):
    apply = (peers.ignition() / "ignition-apply", "--root", node.root)
    run("unshare", "--net", *apply, published(tmp_path, CONFIG))
    assert (node / "/opt/b").read_bytes() == "é %41".encode() + b"\xff\0"
    assert (node / "/opt/t/link").read_bytes() == b"\xff\0"
    assert stat.S_IMODE((node / "/opt/t/a").stat().st_mode) == 0o600
