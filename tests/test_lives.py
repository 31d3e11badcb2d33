"""Random lives of a machine: whatever happens, its owner keeps a way in, and `status` is true."""

import json
import os
import random
import re

import pytest

from ebc_core import state
from support.kills import cut_short
from support.network import NETWORKD, add_link, add_manager, rendered
from support.node import USER_DATA
from support.servers import Server

KEYS = "/home/core/.ssh/authorized_keys"
IMAGE = """[settings.provision]
safe-mode = true
network.fallback = true
default-user = { enabled = true, name = "core" }
"""
# Each is added to sound user data, whose key and address can still be read.
FLAWS = {
    "a typo": 'commands.a.script = "echo',
    "an invalid value": "timezone = 7",
    "a missing download": 'files."/etc/new".contents.source = "{url}/missing"',
    "an impossible file": 'files."/etc/passwd/x".contents = ""',
    "a late failure": 'files."/etc/passwd/x".contents = ""\n'
    'commands.a = {{ run = ["true", "{version}"], when = "early" }}',
}


def key(version):
    return f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{'A' * 40}{version:03} key-{version}"


PLATFORM_KEY = 999
PLATFORM = {
    "answers": {"platform": {"instance-id": "i-1", "ssh-keys": [key(PLATFORM_KEY)]}},
    "is silent": None,
    "says nothing": {"platform": {"name": "acme"}},
    "talks nonsense": {"platform": {"instance-id": "i-1", "ssh-keys": ["<html>"]}},
}


class Life:
    """Each edit of the user data is a version, with a key, an address and a file of its own."""

    def __init__(self, node, url, seed):
        self.node, self.url, self.random = node, url, random.Random(seed)
        self.version, self.flaw, self.story = 0, None, []
        self.in_order = None  # The last version that `status` has called good.
        self.may_be_applied = set()  # Later ones whose run was cut short.
        self.had = set(), set()
        node.write("/etc/passwd", f"core:x:{os.getuid()}:{os.getgid()}::/home/core:/bin/sh\n")
        node.write("/etc/group", f"core:x:{os.getgid()}:\n")
        node.write("/etc/shadow", "core:*:1::::::\n")
        node.write("/etc/early-boot-config/user-data.d/10-image.toml", IMAGE)
        node.link_providers("05-local-drop-ins", "20-local-user-data")
        add_manager(node, NETWORKD)
        add_link(node, "eth0", "52:54:00:00:00:01")

    def edit(self, flaw):
        self.version, self.flaw = self.version + 1, flaw
        self.story.append(f"version {self.version}, with {flaw or 'no flaw'}")
        text = f"""[settings.provision]
users.core.ssh-authorized-keys = ["{key(self.version)}"]
network.ethernets.eth0.addresses = ["192.0.2.{self.version}/24"]
files."/etc/version".contents = "{self.version}"
"""
        self.node.write(USER_DATA, text + FLAWS.get(flaw, "").format(**vars(self)))

    def set_platform(self, mood):
        self.mood, answer = mood, PLATFORM[mood] and json.dumps({"json": PLATFORM[mood]})
        self.story.append(f"the platform {mood}")
        self.node.shell_provider("35-acme-facts", f"echo '{answer or ''}'")

    def run(self, command, accident=None):
        count = self.random.randrange(70)
        self.story.append(f"{command}, with {accident} at {count}" if accident else command)
        if accident:
            full = {"a kill": "", "a full state": self.node / state.DIRECTORY, "a full disk": "/"}
            done = cut_short(
                self.node, count, "early-boot-config", command, full_folder=full[accident]
            )
            self.may_be_applied.add(self.version)
        else:
            done = self.node.ebc(command, code=None)
        self.story.append(done.stderr)
        self.check(is_whole=not accident)
        return done.returncode

    def way_in(self):
        text = (self.node / KEYS).read_text() if (self.node / KEYS).exists() else ""
        addresses = re.findall(r"Address=192.0.2.(\d+)", "".join(rendered(self.node).values()))
        return set(map(int, re.findall(r"key-(\d+)", text))), set(map(int, addresses))

    def check(self, is_whole):
        keys, addresses = self.way_in()
        owners = keys - {PLATFORM_KEY}
        if self.node.ebc("status", code=None).returncode == 0:
            delivered = int(self.node.settings()["provision"]["files"]["/etc/version"]["contents"])
            in_file = int((self.node / "/etc/version").read_text())
            found = owners, addresses, {in_file}
            assert found == ({delivered},) * 3, f"status is content with {found}"
            self.in_order, self.may_be_applied = delivered, set()
        had_keys, had_addresses = self.had
        assert owners or not had_keys - {PLATFORM_KEY}, "the owner has lost their key"
        assert addresses or not had_addresses, "the owner has lost their address"
        if self.in_order:
            allowed = {self.in_order} | self.may_be_applied
            assert owners <= allowed and addresses <= allowed, "a failure has changed the way in"
            assert PLATFORM_KEY in keys or PLATFORM_KEY not in had_keys, "a platform took its key"
        elif is_whole:
            assert owners and addresses, "safe mode has not let the owner in"
        self.had = keys, addresses

    def live(self, steps):
        choice = self.random.choice
        self.edit(choice([None, None, *FLAWS]))
        self.set_platform(choice(["answers", "answers", "is silent"]))
        for step in range(steps):
            accident = choice([None, None, None, "a kill", "a kill", "a full state", "a full disk"])
            self.run(choice(["boot", "rerun", "rerun"]) if step else "boot", accident)
            if choice([True, True, False]):
                self.edit(choice([None] * len(FLAWS) + [*FLAWS]))
            self.set_platform(choice(["answers"] * 6 + [*PLATFORM]))
        self.edit(None)
        self.set_platform("answers")
        assert self.run("rerun") == 0 and self.in_order == self.version, "it cannot be mended"


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 24))]
)
def test_the_owner_keeps_a_way_in_and_status_is_true(node, seed):
    with Server(lambda request: (404, "")) as server:
        life = Life(node, server.url, seed + int(os.environ.get("FIRST_SEED", "0")))
        try:
            life.live(steps=10)
        finally:
            print(*life.story, sep="\n")
