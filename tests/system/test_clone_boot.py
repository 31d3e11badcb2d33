"""One disk through its life: enlarged, edited as in Proxmox, and then cloned."""

import pytest

from system.rig.commands import run
from system.rig.guest import PATIENT
from system.rig.logins import owners_seed, ssh_as

DATA = "/dev/disk/by-id/virtio-data"
DISKS = f"""
disk_setup: {{{DATA}: {{table_type: gpt, layout: true, overwrite: true}}}}
fs_setup: [{{device: {DATA}, partition: 1, filesystem: ext4, label: data, overwrite: true}}]
mounts: [[LABEL=data, /srv/data]]
"""
REPORT = """
early-boot-config status --wait >/run/status || :
section status; cat /run/status
section runs; cat /srv/data/runs
section once; cat /etc/once
section identity; cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub
section sizes; df --output=size -BM / /srv/data | sed 1d | tr -d M
section failed; systemctl list-units --failed --plain --no-legend
section journal; logger --tag rig a line; journalctl --sync; journalctl -b -o cat -t rig
section log; journalctl -b -o short-monotonic -u ebc-apply -u early-boot-config
"""
FILES = {
    "/var/lib/cloud/scripts/per-once/note": "#!/bin/sh\necho once >>/etc/once\n",
    # The search for an RSA key would take longer than all the rest.
    "/etc/early-boot-config/user-data.d/20-site.toml": (
        'settings.provision.ssh.host-key-types = ["ed25519"]'
    ),
}


@pytest.mark.long
def test_a_disk_through_its_life(new_guest, private, tmp_path):
    guest = new_guest("nocloud", "cloud", files=FILES | PATIENT, disks={"data": 100})
    guest.systemctl("enable", "ssh.service")
    private.add_tap("192.0.2.1/24")

    def boot(id, owner, address, machine=1):
        mac = private.taps["tap0"] = f"52:54:00:00:00:0{machine}"
        more = f"{DISKS}runcmd: ['echo $INSTANCE_ID >>/srv/data/runs']\n"
        seed, opened = owners_seed(tmp_path, id, owner, mac, address, more), []

        def log_in():
            opened.extend(
                each for each in ("alice", "bob") if ssh_as(private, tmp_path, each, address)
            )

        done = guest.boot(REPORT, cdroms=[seed], network=private, machine=machine, while_up=log_in)
        print(done.output)
        assert done.section("status").startswith("ok") and not done.section("failed")
        assert (opened, done.section("once"), done.section("journal")) == (
            [owner],
            "once",
            "a line",
        )
        return done

    first = boot("one", "alice", "192.0.2.2")
    for image in (guest.folder / "root.img", guest.disks["data"]):
        run("truncate", "--size=+300M", image)
    larger = boot("one", "alice", "192.0.2.2")
    sizes = zip(*(each.section("sizes").split() for each in (first, larger)), strict=True)
    assert [int(new) - int(old) > 250 for old, new in sizes] == [True, True]
    assert larger.section("runs") == "one"

    edited = boot("two", "alice", "192.0.2.3")
    assert edited.section("runs").split() == ["one", "two"]
    assert edited.section("identity") == first.section("identity")

    clone = boot("three", "bob", "192.0.2.4", machine=2)
    assert clone.section("runs").split() == ["one", "two", "three"]
    before, after = (each.section("identity").splitlines() for each in (first, clone))
    assert len(after) == 2 and set(before).isdisjoint(after)
