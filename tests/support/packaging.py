"""A copy of the source tree, and a made-up platform to add to it."""

import shutil

from support.node import REPOSITORY, Node


def copy_of_source(folder):
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "build", "dist", "tests")
    return shutil.copytree(REPOSITORY, folder, symlinks=True, ignore=unwanted)


def link(source, launcher, name, *variants):
    for variant in variants:
        (source / "data-providers.d" / variant / name).symlink_to(f"../../providers/bin/{launcher}")


def add_acme(source):
    """It shares a provider with aws and has one of its own. A third is in generic alone."""
    tree, variants = Node(source), source / "data-providers.d"
    shutil.copytree(variants / "metal", variants / "acme", symlinks=True)
    tree.write("providers/ebc_providers/sources/acme.py", "def facts():\n    return None\n")
    launcher = (
        "#!/usr/bin/env python3\n# ebc-when: file /run/early-boot-config/media/acme/*\n"
        "from ebc_providers.framework import launcher\nlauncher.main('acme.facts')\n"
    )
    for name in ("acme-facts-provider", "lonely-user-data-provider"):
        tree.write(f"providers/bin/{name}", launcher, 0o755)
    link(source, "acme-facts-provider", "35-acme-facts", "acme", "generic")
    link(source, "ec2-imds-user-data-provider", "40-ec2-imds", "acme")
    link(source, "lonely-user-data-provider", "45-lonely", "generic")
    extras = "packaging/providers/35-acme-facts"
    tree.write(f"{extras}.toml", 'requires = ["acme-tools", { deb = "acme-for-debian" }]')
    tree.write(f"{extras}/systemd/early-boot-config.target.d/acme.conf", "[Unit]\n")
    tree.write(f"{extras}/libexec/acme-check-in", "#!/usr/bin/env python3\n")
