"""One disk through its life: enlarged, edited as in Proxmox, and then cloned."""

import pytest

from system.rig.commands import run
from system.rig.guest import iso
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
section drift; early-boot-config plan --exit-code >&2 && echo none || :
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
    guest = new_guest("nocloud", "cloud", files=FILES, disks={"data": 100})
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
    assert larger.section("runs") == "one" and larger.section("drift").endswith("none")

    edited = boot("two", "alice", "192.0.2.3")
    assert edited.section("runs").split() == ["one", "two"]
    assert edited.section("identity") == first.section("identity")

    clone = boot("three", "bob", "192.0.2.4", machine=2)
    assert clone.section("runs").split() == ["one", "two", "three"]
    before, after = (each.section("identity").splitlines() for each in (first, clone))
    assert len(after) == 2 and set(before).isdisjoint(after)


SCRATCH = "/dev/disk/by-id/virtio-scratch"
STORAGE = f"""[settings.provision.filesystems]
"{DATA}" = {{ format = "ext4", mount = "/srv/data" }}
"{SCRATCH}" = {{ format = "ext4", mount = "/srv/scratch", scratch = true }}
"""
# As Cluster API's for AWS, the boothook brings the user data.
BOOTHOOK = """#cloud-boothook
#!/bin/sh
test -f /etc/fetched && exit
printf '#cloud-config\\nruncmd: [touch /etc/joined]\\n' >/etc/fetched
systemctl restart cloud-init
"""
LIMA = """mkdir /run/lima; mount -o ro,mode=0700,dmode=0700,overriderockperm,exec /dev/sr0 /run/lima
/run/lima/boot.sh"""


@pytest.mark.long
def test_a_scratch_disk_comes_back_blank_and_a_data_disk_not_at_all(new_guest, tmp_path):
    files = FILES | {"/etc/early-boot-config/user-data.d/30-disks.toml": STORAGE}
    guest = new_guest("nocloud", "cloud", files=files, disks={"data": 100, "scratch": 100})
    parts = (("cloud-boothook", BOOTHOOK), ("x-include-url", "file:///etc/fetched\n"))
    body = "".join(f"--b\nContent-Type: text/{kind}\n\n{text}\n" for kind, text in parts)
    seed = {
        "user-data": f'Content-Type: multipart/mixed; boundary="b"\n\n{body}--b--\n',
        "meta-data": "instance-id: one\n",
        "lima.env": "",
        "boot.sh": "#!/bin/sh\necho runs\n",
    }
    disc = iso(tmp_path / "seed.iso", seed, "-volid", "cidata", "-joliet", "-rock")
    status = "section status; early-boot-config status --wait 2>/dev/null || :\n"
    first = guest.boot(f"{status}ls /etc/joined; section lima; {LIMA} || :", cdroms=[disc])
    run("truncate", "--size=0", guest.disks["scratch"])
    run("truncate", "--size=100M", guest.disks["scratch"])
    del guest.disks["data"]
    writes = "section writes; for x in data scratch; do touch /srv/$x/x 2>&- && echo $x; done"
    later = guest.boot(f"{status}mountpoint /srv/scratch; {writes}", cdroms=[disc])
    print(first.output, later.output)
    assert "has not succeeded" not in first.section("status") and first.section("lima") == "runs"
    assert later.section("status").startswith("failed") and "/srv/data" in later.section("status")
    assert later.section("writes") == "scratch"
