"""One disk's life in the guest: a failed first boot, its repair over ssh, sealing, a clone."""

import json
import socket
import subprocess
import sys

from support.node import wait_for
from system.rig import seed_makers
from system.rig.commands import run
from system.rig.guest import iso

ADDRESS = "192.0.2.2"
NETWORK = f"""version: 2
ethernets:
  lan: {{match: {{macaddress: "52:54:00:00:00:01"}}, addresses: [{ADDRESS}/24]}}
"""
MENDED = """#cloud-config
users:
- default
- {{name: builder, sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: [{key}]}}
ssh_deletekeys: true
write_files: [{{path: /etc/app.conf, content: mended}}]
runcmd: [sleep 2, echo ran >>/srv/commands]
"""
TYPO = ">>/srv/commands]", ">>/srv/commands"
# The early command keeps the fault from being foreseen, so the new address is put in force first.
FAILS_LATE = "#cloud-config\nbootcmd: ['true']\nwrite_files: [{path: /etc/passwd/x}]\n"
WORKLOAD = """[Unit]
Requires=early-boot-config.service ebc-apply.service
After=early-boot-config.target
[Service]
ExecStart=sleep infinity
[Install]
WantedBy=multi-user.target
"""
REPORT = 'settings.provision.report.url = "http://192.0.2.1:8000/{platform.instance-id}"'
RECEIVER = """
import http.server, json
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        status = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with open("reports", "a") as reports:
            print(self.path, status["verdict"], file=reports)
        self.send_response(204)
        self.end_headers()
http.server.HTTPServer(("192.0.2.1", 8000), Handler).serve_forever()
"""
IN_SAFE_MODE = """
section workload; systemctl is-active workload || true
section issue; cat /etc/issue.d/*
"""
VENDOR = 'settings.provision.files."/etc/vendor".contents = "from vendor data\\n"'
TOML = 'settings.provision.files."/etc/own".contents = "from user data\\n"'
OF_A_CLONE = f"""
section status; early-boot-config status --wait --format json --log-level error
section identity; cat /etc/machine-id /etc/ssh/ssh_host_*.pub /home/*/.ssh/authorized_keys
section homes; ls /home
link=$(ip -brief link | grep 52:54:00:00:00:01 | cut -d' ' -f1)
ip address replace {ADDRESS}/24 dev $link; ip link set $link up
"""


class Owner:
    """Someone with a key of their own, who launches a machine from a seed."""

    def __init__(self, folder, network):
        self._folder, self._network = folder, network
        folder.mkdir()
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", folder.name, "-f", folder / "key")
        self.key = (folder / "key.pub").read_text().strip()

    def seed(self, name, user_data, address=ADDRESS, has_key=True):
        meta_data = f"instance-id: {self._folder.name}\n"
        meta_data += f"public-keys: [{self.key}]\n" if has_key else ""
        network = NETWORK.replace(ADDRESS, address)
        files = {"meta-data": meta_data, "user-data": user_data, "network-config": network}
        return iso(self._folder / f"{name}.iso", files, "-V", "cidata", "-J", "-r")

    def openstack(self):
        """Make a config drive with openstacksdk."""
        meta_data = {"uuid": "two", "hostname": "web-1", "public_keys": {"mine": self.key}}
        vendor_data = {"cloud-init": VENDOR}
        return seed_makers.openstacksdk_drive(self._folder / "disc", meta_data, TOML, vendor_data)

    def ssh(self, user, *command, code=0, stdin=""):
        done = subprocess.run(
            [
                *map(str, self._network.prefix),
                *("ssh", "-F", "none", "-i", self._folder / "key", "-oBatchMode=yes"),
                *("-oIdentitiesOnly=yes", "-oStrictHostKeyChecking=no", "-oConnectionAttempts=30"),
                *("-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR"),
                *(f"{user}@{ADDRESS}", *command),
            ],
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=400,
        )
        print(f"$ {' '.join(command)}\n{done.stdout}")
        assert done.returncode == code, done.stdout
        return done.stdout


def replace_disc(monitor, disc):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(monitor))
        connection.sendall(f"eject -f drive1\nchange drive1 {disc} raw\ninfo version\n".encode())
        replies = b""
        while replies.count(b"(qemu)") < 4:
            replies += connection.recv(4096)
    assert b"Error" not in replies, replies


def test_a_failed_first_boot_is_mended_and_the_sealed_disk_is_cloned(new_guest, private, tmp_path):
    guest = new_guest("generic", "cloud", files={"/etc/systemd/system/workload.service": WORKLOAD})
    guest.write("/etc/early-boot-config/user-data.d/report.toml", REPORT)
    guest.systemctl("enable", "ssh.service", "workload.service")
    for key in guest.root.glob("etc/ssh/ssh_host_*"):
        key.unlink()
    private.add_tap("192.0.2.1/24")
    (reports := tmp_path / "reports").touch()
    private.start(tmp_path, sys.executable, "-c", RECEIVER)
    builder, monitor = Owner(tmp_path / "builder", private), tmp_path / "monitor"
    rerun = "sudo early-boot-config rerun && sudo early-boot-config status --wait"
    mended = MENDED.format(key=builder.key)
    workload = "systemctl is-active -q workload && systemctl show -P MainPID workload"
    identity, identities = "cat /etc/machine-id /etc/ssh/ssh_host_*.pub", []

    def await_report(line):
        wait_for(lambda: reports.read_text().endswith(f"{line}\n"), 120)

    def mend_and_seal():
        assert "SAFE MODE" in builder.ssh("builder", "-tt", stdin="exit\n")
        assert "40-nocloud" in builder.ssh("builder", "sudo early-boot-config status", code=1)
        public = builder.ssh("builder", "early-boot-config status --wait", code=1)
        assert "safe mode" in public.splitlines()[0] and "YAML" not in public
        await_report("/builder safe mode")
        identities.append(builder.ssh("builder", identity))
        replace_disc(monitor, builder.seed("mended", mended))
        assert "safe mode has ended" in builder.ssh("builder", rerun)
        assert "SAFE MODE" not in builder.ssh("debian", "-tt", stdin="exit\n")
        assert (
            builder.ssh("debian", "systemctl list-units --failed --no-legend 'ebc-*' 'early-*'")
            == ""
        )
        await_report("/builder ok")
        first_process = builder.ssh("debian", workload)

        replace_disc(monitor, builder.seed("failing", FAILS_LATE, address="192.0.2.9"))
        session = "sudo early-boot-config rerun; sudo early-boot-config status; echo connected"
        said = builder.ssh("builder", session)
        assert "network: undone" in said and said.endswith("connected\n")

        changed = mended.replace("app.conf", "renamed.conf")
        replace_disc(monitor, builder.seed("changed", changed))
        assert 'files."/etc/app.conf".should-exist = false' in builder.ssh("debian", rerun)
        assert builder.ssh("debian", workload) == first_process
        assert builder.ssh("debian", "cat /srv/commands /etc/renamed.conf") == "ran\nmended"

        assert [builder.ssh("debian", identity)] == identities
        sealed = builder.ssh("builder", "sudo early-boot-config seal --remove-user builder")
        assert "no key, password or cluster secret was found" in sealed

    boot = guest.boot(
        IN_SAFE_MODE,
        cdroms=[builder.seed("broken", mended.replace(*TYPO), has_key=False)],
        network=private,
        qemu_args=["-monitor", f"unix:{monitor},server,nowait"],
        while_up=mend_and_seal,
        timeout=900,
    )
    assert boot.section("workload") == "inactive"
    assert "SAFE MODE" in boot.section("issue") and "SAFE MODE" in boot.console

    # What is not on the sealed disk, no two clones can share.
    disk = guest.folder / "root.img"
    assert "random-seed" not in run("debugfs", "-R", "ls /var/lib/systemd", disk)
    in_ssh = run("debugfs", "-R", "ls /etc/ssh", disk)
    assert "sshd_config" in in_ssh and "ssh_host_" not in in_ssh
    assert run("debugfs", "-R", "cat /etc/machine-id", disk).strip() in ("", "uninitialized")

    owner = Owner(tmp_path / "owner", private)

    def log_in():
        command = "hostname; sudo -n id -un 2>/dev/null; cat /etc/own /etc/vendor"
        answer = owner.ssh("debian", command).splitlines()
        assert answer == ["web-1", "root", "from user data", "from vendor data"]
        for user in ("debian", "builder"):
            assert "Permission denied" in builder.ssh(user, "id", code=255)
        await_report("/two ok")

    options = {"machine": 2, "network": private, "while_up": log_in, "timeout": 900}
    clone = guest.boot(OF_A_CLONE, cdroms=[owner.openstack()], **options)
    assert clone.section("homes") == "debian" and "SAFE MODE" not in clone.console
    providers = json.loads(clone.section("status"))["gather"]["providers"]
    layers = [each["name"] for each in providers if each["outcome"] == "data"]
    assert layers == ["05-local-drop-ins", "35-openstack-facts", "40-openstack"]
    # A machine id and three host keys on each, and its owner's key on the clone.
    identities.append(clone.section("identity"))
    lines = [line.strip() for each in identities for line in each.splitlines()]
    assert len(lines) == len(set(lines)) == 4 + 5
