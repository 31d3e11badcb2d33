"""ebc-cluster in the QEMU guest: a real clock, real disks and a real reboot."""

import pytest

from support.cluster import OURS, TOKEN, Server
from support.node import SETTINGS
from system.rig.commands import run

pytestmark = pytest.mark.long

FW_CFG = "opt/com.coreos/config"
DISK = "/dev/disk/by-id/virtio-state"
CLUSTER = f'[settings.cluster]\ntoken = "{TOKEN}"\nnode-ip = "192.0.2.10"\n'
UNTIL = 'await() { for _ in $(seq 240); do if eval "$1"; then return; fi; sleep 1; done; false; }\n'


def test_clock_steps(new_guest):
    guest = new_guest("qemu", "cluster")
    restart = 'restart-command = ["sh", "-c", "echo $EBC_REASON >>/run/restarts"]'
    script = """
    logged() { journalctl -u ebc-cluster-watch -o cat | grep "$1"; }
    step() { python3 -c "import time; time.clock_settime(0, time.time() + $1)"; }
    await 'logged watching'
    for n in 1 2 3; do step 5; await "[ \\$(logged 'too little' | wc -l) = $n ]"; done
    test ! -e /run/restarts
    n=0; for seconds in 3600 -3600 '86400 * 300'; do
        n=$((n + 1)); step "$seconds"; await "[ \\$(logged restarted | wc -l) = $n ]"
    done
    section steps; logged stepped
    section restarts; cat /run/restarts
    section zones; ebc-cluster certs list
    section verify; systemd-analyze verify --man=no /usr/lib/systemd/system/ebc-*
    section failed; systemctl list-units --failed --plain --no-legend
    """
    boot = guest.boot(UNTIL + script, fw_cfg={FW_CFG: CLUSTER + restart})
    assert "+3600.0 s" in boot.section("steps") and "-3600.0 s" in boot.section("steps")
    assert boot.section("restarts").splitlines() == ["clock", "clock", "certificates clock"]
    assert boot.section("zones").count("green") == 14
    assert (boot.section("verify"), boot.section("failed")) == ("", "")


def joining(command):
    return f"""{CLUSTER}datastore = "sqlite:///srv/ready.db"
    endpoint = "api.test"
    state = {{ path = "/state", device = "{DISK}", binds = ["/etc/kubernetes", "/var/lib/etcd"] }}
    bootstrap = {{ join-command = ["sh", "-ec", "{command}"], reboot-delay = 1 }}
    [settings.provision.files."/etc/kubernetes/applied"]
    """


def test_a_failed_join_reboots_wipes_and_then_succeeds(new_guest, tmp_path):
    founder = Server(tmp_path / "founder", datastore=f"sqlite://{tmp_path}/ready.db")
    founder.configure(bootstrap={"init-command": ["true"]})
    founder.do("bootstrap")
    guest = new_guest(
        "qemu",
        "cluster",
        files={"/srv/ready.db": (tmp_path / "ready.db").read_bytes()},
        disks={"state": 64},
    )

    def on_disk(folder):
        return run("debugfs", "-R", f"ls {folder}", guest.disks["state"])

    first = guest.boot(fw_cfg={FW_CFG: joining("touch /var/lib/etcd/half; false")}, reboots=True)
    assert "on each of 3 tries, join-command exited with 1" in first.console
    assert "half" in on_disk("/var/lib/etcd")

    report = f"""
    await 'ebc-cluster status | grep -q finished'
    section status; ebc-cluster status
    section ca; cat /etc/kubernetes/pki/ca.crt
    section source; findmnt -no SOURCE /var/lib/etcd
    test -e /etc/kubernetes/applied -a -e {OURS}/logs/join.log -a -e {SETTINGS}
    """
    corrected = {FW_CFG: joining("test ! -e /var/lib/etcd/half; mktemp /var/lib/etcd/whole.XXX")}
    second = guest.boot(UNTIL + report, fw_cfg=corrected)
    assert "wiped /state (wipe 1 of 3)" in second.console
    assert "join-command exited with 1" in second.section("status")
    assert second.section("ca") == founder.shared()["ca.crt"].decode().strip()
    assert second.section("source") == "/dev/vda[/var/lib/etcd]"

    guest.boot(UNTIL + report, fw_cfg=corrected)
    assert "half" not in on_disk("/var/lib/etcd") and on_disk("/var/lib/etcd").count("whole") == 1


def test_a_disk_that_is_foreign_or_missing_stops_the_later_steps(new_guest):
    guest = new_guest("qemu", "cluster", disks={"state": 16, "raw": 16})
    run("mkfs.ext4", "-q", guest.disks["state"])
    with open(guest.disks["raw"], "r+b") as raw:
        raw.write(b"precious")
    before = [disk.read_bytes() for disk in guest.disks.values()]
    script = f"""
    test ! -e /etc/kubernetes
    for name in raw absent; do
        sed -i "s/virtio-[a-z]*/virtio-$name/" {SETTINGS}
        section $name; ebc-cluster prepare --timeout 1 || true
    done
    """
    boot = guest.boot(script, fw_cfg={FW_CFG: joining("true")})
    assert "holds ext4 that is not ours" in boot.console
    assert "is not blank" in boot.section("raw") and "does not exist" in boot.section("absent")
    assert [disk.read_bytes() for disk in guest.disks.values()] == before
