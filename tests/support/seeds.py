"""Seeds and drives where they would be mounted, and what providers make of them."""

import json

from support.node import SETTINGS

MEDIA = "/run/early-boot-config/media"
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIG9uZQ== one"
OTHER_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHR3bw== two"


def write_files(node, folder, files):
    for name, content in files.items():
        node.write(f"{folder}/{name}", content)


def facts(node, name, **options):
    """A facts provider's settings.platform, or None for no data."""
    stdout = node.run(f"{name}-facts-provider", **options).stdout
    return json.loads(stdout)["json"]["platform"] if stdout.strip() else None


def layers_of(node, variant="generic", **options):
    """Gather as at boot, and give the names of the providers that had data."""
    node.ebc("--variant", variant, **options)
    report = json.loads((node / SETTINGS).with_name("last-run.json").read_text())
    return [row["name"] for row in report["providers"] if row["outcome"] == "data"]


def enable_cloud_init(node):
    unit = node.write("/usr/lib/systemd/system/cloud-init-local.service", "[Service]\n")
    wants = node / "/etc/systemd/system/cloud-init.target.wants"
    wants.mkdir(parents=True)
    (wants / unit.name).symlink_to(f"/usr/lib/systemd/system/{unit.name}")
