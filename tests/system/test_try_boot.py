"""`early-boot-config try` with the real QEMU. Each guest is offline, in a private namespace."""

import os
import pty
import re
import select
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support.node import BIN, wait_for
from support.trying import children, is_gone
from system.rig.boot_loaders import bootable
from system.rig.commands import run

TRY = (
    *(BIN / "early-boot-config", "try", "--offline", "--no-kvm"),
    *("--nvme", "--memory=768", "--timeout=400"),
)
AS_NOBODY = (
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    # The tests' Python may be in root's home.
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)
# All of this would shut out a login over the network.
USER_DATA = """#cloud-config
users: [{name: deploy, ssh_authorized_keys: [%s]}]
chpasswd: {expire: true, users: [{name: root, password: secret, type: text}]}
write_files: [{path: /etc/ssh/sshd_config.d/a.conf, content: "Port 2200\\nPermitRootLogin no\\n"}]
runcmd: [echo from a command >/etc/hello]
"""
NETWORK = "version: 2\nethernets: {lan: {match: {name: 'e*'}, addresses: [192.0.2.7/24]}}\n"


@pytest.fixture
def folder():
    """A folder that any user can read, with a name that is awkward for QEMU."""
    with tempfile.TemporaryDirectory(prefix="try, a=b: ") as made:
        os.chmod(made, 0o755)
        yield Path(made)


def image_of(guest):
    guest.systemctl("disable", "rig.service")
    return guest.image()


def attempt(node, *arguments, code, **options):
    done = subprocess.run(
        list(map(str, ("unshare", "--net", *TRY, *arguments))),
        capture_output=True,
        text=True,
        env=node.environment(),
        timeout=800,
        **{"input": ""} | options,
    )
    print(done.stderr, done.stdout)
    assert done.returncode == code
    return done


def test_a_test_runs_after_a_first_boot(node, new_guest, base_system, folder):
    image = Path(shutil.move(image_of(new_guest("generic", "cloud")), folder / "a,b.img"))
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    (folder / "user-data").write_text(USER_DATA % (folder / "key.pub").read_text().strip())
    (folder / "network").write_text(NETWORK)
    before = image.stat().st_mtime_ns
    script = """cat /etc/hello - /etc/hostname; hostname -I | cut -d' ' -f1
    cat /root/.ssh/authorized_keys /home/*/.ssh/authorized_keys 2>/dev/null | wc -l; exit 7"""
    seed = ("--hostname=web-1", "--network-config", folder / "network", folder / "user-data")
    machine = ("--kernel", base_system / "vmlinuz", "--append=rootwait loglevel=4", "--disk-size=3")
    done = attempt(node, image, *seed, *machine, "--run", script, code=7, input="from stdin\n")
    assert done.stdout.splitlines() == ["from a command", "from stdin", "web-1", "192.0.2.7", "1"]
    assert re.search(r"(?m)^ *[\d.]+ s  running command 50-runcmd", done.stderr)
    assert re.search(r"deploy \(1 SSH key\)\n(  .*\n)*verdict: ok, after \d+ s\n\Z", done.stderr)
    assert image.stat().st_mtime_ns == before


@pytest.mark.long
def test_a_user_without_root_looks_into_a_failure(node, new_guest, base_system, folder):
    root = image_of(new_guest("nocloud", "cloud"))
    raw = bootable(folder / "disk.raw", root, base_system / "vmlinuz", "bios")
    run("qemu-img", "convert", "-O", "qcow2", raw, image := folder / "disk.qcow2")
    (folder / "script").write_text("#!/bin/sh\necho no such thing\nexit 3\n")
    command = ("unshare", "--net", *AS_NOBODY, *TRY, image, folder / "script", "--shell")
    terminal, inside = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inside)
    with node.start(*command, env={"TERM": "dumb"}, cwd="/", **streams) as trial:
        os.close(inside)
        shown, typed, end = b"", False, time.monotonic() + 600
        while trial.poll() is None and time.monotonic() < end:
            if select.select([terminal], [], [], 1)[0]:
                try:
                    shown += os.read(terminal, 4096)
                except OSError:  # Its other end is closed.
                    break
            if not typed and shown.endswith(b"# "):
                typed = os.write(terminal, b'echo "$(id -un) in $PWD at $(hostname -I)"; exit\n')
        print(text := shown.decode())
        trial.terminate() if time.monotonic() > end else trial.wait(30)
    os.close(terminal)
    assert trial.returncode == 1 and "with BIOS and no KVM" in text
    assert re.search(r"ends with:\s+no such thing\r", text) and "verdict: failed" in text
    assert "root in /root at 10.0.2.15" in text, "DHCP has passed the filter"


@pytest.mark.long
def test_debian_13_boots_twice_by_uefi(node, new_guest, debian_image, debs, folder):
    guest = new_guest("qemu", "apply", base=debian_image, packages=debs)
    guest.write("/etc/cloud/cloud-init.disabled", "")
    image = bootable(folder / "disk.raw", image_of(guest), debian_image / "vmlinuz", "uefi")
    (folder / "a.toml").write_text('settings.provision.files."/etc/hello".contents = "hi\\n"')
    script = "cat /etc/hello; journalctl -q -o cat -t kernel | grep -c '^Linux version'"
    done = attempt(node, image, folder / "a.toml", "--reboot", "--run", script, code=0)
    assert done.stdout.split() == ["hi", "2"] and "with UEFI" in done.stderr
    assert len(re.findall(r"(?m)^verdict: ok", done.stderr)) == 2


@pytest.mark.long
def test_an_image_without_the_packages_and_a_kill(node, base_system, folder):
    run("mkfs.ext4", "-q", "-d", base_system / "root", image := folder / "disk.raw", "1G")
    flags = (image, "--kernel", base_system / "vmlinuz", "--append=rootwait loglevel=4")
    said = attempt(node, *flags, code=1).stderr
    assert "has booted without early-boot-config" in said and " login:" in said
    with node.start("unshare", "--net", *TRY, *flags) as trial:
        assert "booting a copy" in trial.stderr.readline()
        (qemu,) = children(trial.pid)
        trial.kill()
    wait_for(lambda: is_gone(qemu))
