"""A Cluster API config in the QEMU guest, after two boots with bad user data."""

import pytest

from support.ignition import config, digest, file
from support.node import MARKER, OVERRIDES, SETTINGS
from system.rig.commands import run

pytestmark = pytest.mark.long

FW_CFG = "opt/com.coreos/config"
UNITS = "/usr/lib/systemd/system"
INSTALL = "[Install]\nWantedBy=multi-user.target\n"


def service(command):
    """One that is running by the time we are."""
    return f"[Unit]\nBefore=early-boot-config.service\n[Service]\nExecStart={command}\n{INSTALL}"


IMAGE = {
    f"{UNITS}/web.service": service("python3 -m http.server -d /srv 80"),
    f"{UNITS}/update.service": service("sleep infinity"),
    f"{UNITS}/locksmith.service": service("sleep infinity"),
    f"{UNITS}/runtime.service": service("sleep ${NAP}\nEnvironment=NAP=1001"),
    OVERRIDES: """[settings]
    network.hostname = "cp-1"
    kernel.modules.br_netfilter.autoload = true
    kernel.sysctl."net.bridge.bridge-nf-call-arptables" = "0"
    provision.files."/etc/kubeadm.yml".contents = "overridden"
    """,
}
KUBEADM = f"""[Unit]
ConditionPathExists=/etc/kubeadm.yml
[Service]
Type=oneshot
ExecStart=/etc/kubeadm.sh
{INSTALL}"""
EARLY = "[Unit]\nDefaultDependencies=no\n[Service]\nExecStart=sleep infinity\n"
WANTS_EARLY = "[Unit]\nWants=early.service\n"
REPORT = """
until [ -z "$(systemctl list-jobs --no-legend)" ]; do sleep 1; done
section ran; cat /run/kubeadm.ran /run/keys-core || true
section states; systemctl is-active update.service runtime.service || true
systemctl is-enabled update.service locksmith.service kubeadm.service || true
section runtime; ps -o args= -p "$(systemctl show --value -p MainPID runtime.service)"
section target; systemctl is-active early.service || true
systemctl show --value -p ActiveExitTimestampMonotonic sysinit.target
section host; cat /proc/sys/kernel/hostname /proc/sys/net/bridge/bridge-nf-call-arptables
section user; id -Gn core; stat -c '%U %a' /etc/kubeadm.yml /home/core/.ssh/authorized_keys
section failed; systemctl list-units --failed --plain --no-legend
section waited; journalctl -b -o cat | grep -i -e 'timed out' -e 'timeout for' || true
section network; ls /etc/systemd/network; systemctl is-active systemd-networkd || true
"""


def extension(folder):
    """A system extension that holds the `kubeadm` program."""
    program = '#!/bin/sh\necho "$FROM_DROPIN $(cat /etc/kubeadm.yml)" >/run/kubeadm.ran'
    files = {
        "usr/bin/kubeadm": program,
        "usr/lib/extension-release.d/extension-release.kubernetes": "ID=_any\n",
    }
    for name, text in files.items():
        (path := folder / "tree" / name).parent.mkdir(parents=True)
        path.write_text(text)
        path.chmod(0o755)
    run("mkfs.ext4", "-q", "-d", folder / "tree", folder / "image.raw", "2M")
    return (folder / "image.raw").read_bytes()


def cluster_api(image_hash):
    root = {"filesystem": "root"}
    download = {"source": "http://127.0.0.1/k.raw", "verification": {"hash": image_hash}}
    copy = "cp /home/%i/.ssh/authorized_keys /run/keys-%i"
    keys = f"[Service]\nType=oneshot\nExecStart={copy}\n{INSTALL}"

    def dropin(line):
        return [{"name": "10-env.conf", "contents": f"[Service]\nEnvironment={line}\n"}]

    return config(
        "2.3.0",
        files=[
            file("/etc/kubeadm.sh", "#!/bin/sh\nset -e\nkubeadm init\n", mode=0o700, **root),
            file("/etc/kubeadm.yml", "from Ignition", mode=0o600, **root),
            file("/opt/extensions/k.raw", download, mode=0o644, **root),
        ],
        links=[
            {"path": "/etc/extensions/kubernetes.raw", "target": "/opt/extensions/k.raw", **root}
        ],
        units=[
            {"name": "kubeadm.service", "enabled": True, "contents": KUBEADM},
            {"name": "kubeadm.service", "dropins": dropin("FROM_DROPIN=yes")},
            {"name": "update.service", "mask": True},
            {"name": "locksmith.service", "enabled": False},
            {"name": "runtime.service", "dropins": dropin("NAP=1002")},
            {"name": "keys@.service", "enabled": True, "contents": keys},
            {"name": "keys@core.service", "enabled": True},
            {"name": "early.service", "contents": EARLY},
            {"name": "sysinit.target", "dropins": [{"name": "a.conf", "contents": WANTS_EARLY}]},
            {"name": "absent.service", "enabled": True},
        ],
        users=[{"name": "core", "groups": ["sudo"], "sshAuthorizedKeys": ["ssh-ed25519 AAAA me"]}],
    )


def test_a_cluster_api_node_is_ready_by_the_end_of_its_first_good_boot(new_guest, tmp_path):
    image = extension(tmp_path)
    guest = new_guest("qemu", files=IMAGE | {"/srv/k.raw": image})
    guest.systemctl(
        "enable", "web.service", "update.service", "locksmith.service", "runtime.service"
    )

    untouched = f"""test ! -e {MARKER} -a ! -e /etc/kubeadm.sh -a ! -e /home/core
    section failed; systemctl list-units --failed --plain --no-legend | cut -d' ' -f1
    """
    bad = guest.boot(
        f"{untouched}test ! -e {SETTINGS}",
        fw_cfg={FW_CFG: "[settings]\nmotd = CANARY\n"},
        kernel_args="quiet",
    )
    assert f"fw_cfg {FW_CFG}: TOML error at line 2" in bad.console
    assert "CANARY" not in bad.console and "Traceback" not in bad.console
    assert "early-boot-config.service" in bad.section("failed")

    failed = guest.boot(untouched, fw_cfg={FW_CFG: cluster_api(digest("wrong"))})
    assert "does not match its sha512 hash" in failed.console

    boot = guest.boot(REPORT, fw_cfg={FW_CFG: cluster_api(digest(image))})
    assert boot.section("ran") == "yes overridden\nssh-ed25519 AAAA me", boot.console
    assert boot.section("states").split() == ["inactive", "active", "masked", "disabled", "enabled"]
    assert boot.section("runtime") == "sleep 1002"
    assert boot.section("target").split() == ["active", "0"]  # It never stopped.
    assert boot.section("host").split() == ["cp-1", "0"]
    assert boot.section("user").splitlines() == ["core sudo", "root 600", "core 600"]
    assert boot.section("failed") == ""
    assert "absent.service is not enabled" in boot.console
    assert boot.section("waited") == "", "this machine has no CD drive to wait for"
    assert boot.section("network") == "inactive", "nothing asked for a network"
