"""Seeds that let one owner into a guest, and trying each owner's key on it."""

import subprocess
import tempfile
from pathlib import Path

from system.rig.commands import run
from system.rig.guest import iso


def owners_seed(folder, id, owner, mac, address, more=""):
    """Return a NoCloud disc that gives the default user this owner's key, and a static address."""
    files = {
        "meta-data": f"instance-id: {id}\nlocal-hostname: {id}\n",
        "user-data": f"#cloud-config\nssh_authorized_keys: [{_public_key(folder, owner)}]\n{more}",
        "network-config": "version: 2\nethernets:\n"
        f"  lan: {{match: {{macaddress: '{mac}'}}, addresses: [{address}/24]}}\n",
    }
    path = Path(tempfile.mkdtemp(dir=folder)) / "seed.iso"
    return iso(path, files, "-volid", "cidata", "-joliet", "-rock")


def ssh_as(network, folder, owner, address):
    """Tell whether this owner's key opens the default user."""
    _public_key(folder, owner)
    options = ("BatchMode=yes", "IdentitiesOnly=yes", "StrictHostKeyChecking=no")
    ssh = ("ssh", "-F", "none", "-i", folder / owner, "-oUserKnownHostsFile=/dev/null")
    command = (*network.prefix, *ssh, *(f"-o{each}" for each in options), f"debian@{address}", ":")
    return subprocess.run(command, capture_output=True, input=b"").returncode == 0


def _public_key(folder, owner):
    if not (folder / owner).exists():
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", owner, "-f", folder / owner)
    return (folder / f"{owner}.pub").read_text().strip()
