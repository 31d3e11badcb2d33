"""A machine with -cloud's settings that can be cloned, moved and given another seed."""

import os
import re
import shutil

import pytest

from support.network import NETWORKD, add_link, add_manager, rendered
from support.node import REPOSITORY
from support.seeds import MEDIA

KEYS, HOST_KEY, MACHINE_ID = (
    "/home/core/.ssh/authorized_keys",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/machine-id",
)
SEED = f"{MEDIA}/cidata"
CLOUD = "/usr/lib/early-boot-config/user-data.d/10-cloud.toml"
SITE = '[settings.provision]\ndefault-user = { name = "core", sudo = false }\ngrow-root = false\n'
BROKEN = "timezone: [\n"  # The gather fails on this,
UNWRITABLE = "- {path: /etc/passwd/x}\n"  # and the files phase on this.
OWN_NETWORK = "/etc/systemd/network/05-own.network"
ALICE = ["alice"], "alice", "kept", {1: 7}  # The state of a machine from `booted`.
IDENTITY = {HOST_KEY: "the first machine's", MACHINE_ID: "1" * 32}


def key(owner):
    return f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA{owner.ljust(42, 'A')} {owner}"


def mac(number):
    return f"52:54:00:00:00:{number:02}"


class Machine:
    def __init__(self, node, variant="nocloud"):
        self.node, self.variant = node, variant
        ids = f"{os.getuid()}:{os.getgid()}"
        node.write(
            "/etc/passwd", f"root:x:{ids}::/root:/bin/sh\ncore:x:{ids}::/home/core:/bin/sh\n"
        )
        node.write("/etc/group", f"core:x:{os.getgid()}:\n")
        node.write("/etc/shadow", "core:*:1::::::\n")
        node.write(CLOUD, (REPOSITORY / "packaging/user-data.d/10-cloud.toml").read_text())
        node.write("/etc/early-boot-config/user-data.d/20-site.toml", SITE)
        add_manager(node, NETWORKD)
        self.move(uuid=1, links=[1])

    def move(self, uuid=None, links=None):
        if uuid:
            self.node.dmi(product_uuid=f"00000000-0000-4000-8000-{uuid:012}")
        if links is not None:
            shutil.rmtree(self.node / "/sys/class/net", ignore_errors=True)
            for place, number in enumerate(links):
                add_link(self.node, f"eth{place}", mac(number))

    def seed(self, id, owner, more="", addresses=None):
        """`addresses` maps a link's number to the last byte of its address."""
        self.eject()
        self.node.write(f"{SEED}/meta-data", f"instance-id: {id}\n" if id else "")
        self.node.write(
            f"{SEED}/user-data",
            f"#cloud-config\nssh_authorized_keys: [{key(owner)}]\nruncmd: [id]\n"
            f"write_files:\n- {{path: /etc/owner, content: {owner}}}\n{more}",
        )
        entries = [
            f"lan{n}: {{match: {{macaddress: '{mac(n)}'}}, addresses: [192.0.2.{last}/24],"
            " gateway4: 192.0.2.254}"
            for n, last in (addresses or {}).items()
        ]
        if entries:
            text = f"version: 2\nethernets: {{{', '.join(entries)}}}\n"
            self.node.write(f"{SEED}/network-config", text)

    def eject(self):
        shutil.rmtree(self.node / SEED, ignore_errors=True)

    def run(self, command="boot", code=0):
        return self.node.ebc("--variant", self.variant, command, code=code)

    def install(self):
        """Do what the package does on a running machine."""
        (self.node / "/run/systemd/system").mkdir(parents=True)
        (self.node / "/proc/1").mkdir(parents=True)
        (self.node / "/proc/1/root").symlink_to("/")
        self.node.run("ebc-apply", "--installed")

    def take_identity(self):
        """Make what ssh-keygen and systemd would, and do not under --root."""
        for path, text in IDENTITY.items():
            self.node.write(path, text)

    def read(self, path):
        return (self.node / path).read_text() if (self.node / path).exists() else ""

    def identity(self):
        kept = {self.read(path) == text for path, text in IDENTITY.items()}
        return "kept" if kept == {True} else "renewed" if kept == {False} else "mixed"

    def owners(self):
        return [line.split()[-1] for line in self.read(KEYS).splitlines()]

    def network(self):
        """Each link that has a file, by its number, with its address's last byte or "DHCP"."""
        found = {}
        for text in rendered(self.node).values():
            address = re.search(r"Address=192.0.2.(\d+)", text)
            link = int(re.search(r"MACAddress=.*:(\d+)", text)[1])
            found[link] = int(address[1]) if address else "DHCP"
        return found

    def state(self):
        return self.owners(), self.read("/etc/owner"), self.identity(), self.network()


def booted(node, id="one", **seed):
    machine = Machine(node)
    machine.seed(id, "alice", **{"addresses": {1: 7}} | seed)
    assert "command" in machine.run().stdout
    machine.take_identity()
    return machine


def files_of(node):
    paths = (path for path in node.root.rglob("*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in paths if "/run/" not in str(path)}


def slow(*values):
    """A case that `make test` leaves out."""
    return pytest.param(*values, marks=pytest.mark.slow)
