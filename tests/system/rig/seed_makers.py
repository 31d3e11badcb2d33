"""Seeds and drives made by other projects' tools, from Debian packages that are only unpacked."""

import base64
import gzip
import json
import re
import runpy
from pathlib import Path

from support.node import wait_for
from system.rig.cache import unpacked
from system.rig.commands import run

_MODULES = "usr/lib/python3/dist-packages"


def cloud_localds(image, user_data, meta_data, vendor_data, file_system="iso"):
    paths = [image.with_suffix(f".{name}") for name in ("user", "meta", "vendor")]
    for path, content in zip(paths, (user_data, meta_data, vendor_data), strict=True):
        path.write_text(content)
    program = unpacked("cloud-image-utils") / "usr/bin/cloud-localds"
    run(program, "--filesystem", file_system, "--vendor-data", paths[2], image, *paths[:2])
    return image


def openstacksdk_drive(image, meta_data, user_data, vendor_data):
    """The module runs alone, without the rest of the SDK."""
    module = unpacked("python3-openstacksdk") / _MODULES / "openstack/baremetal/configdrive.py"
    packed = runpy.run_path(str(module))["build"](meta_data, user_data, vendor_data=vendor_data)
    image.write_bytes(gzip.decompress(base64.b64decode(packed)))
    return image


def nova_modules():
    """A folder to put on the PYTHONPATH of Debian's Python: Nova and its libraries."""
    kinds = ("recommends", "suggests", "conflicts", "breaks", "replaces", "enhances")
    tree = run("apt-cache", "depends", "--recurse", *(f"--no-{k}" for k in kinds), "python3-nova")
    libraries = set(re.findall(r"(?m)^python3-\S+$", tree)) - {"python3-nova"}
    return unpacked("python3-nova", *sorted(libraries)) / _MODULES


def start_nova(namespace, modules, folder, instance, vendor_data):
    """Serve `instance` inside the namespace, and write FOLDER/drive.iso. Gives the base URL."""
    (folder / "instance.json").write_text(json.dumps(instance))
    (folder / "vendor.json").write_text(json.dumps(vendor_data))
    script = Path(__file__).with_name("nova_metadata.py")
    command = ("env", f"PYTHONPATH={modules}", "/usr/bin/python3", "-P", script, 8775, folder)
    server = namespace.start(folder, *command)
    wait_for(lambda: (folder / "drive.iso").exists() or server.poll() is not None, 180)
    assert server.poll() is None, (folder / "env.log").read_text()
    return "http://127.0.0.1:8775"


def extract(image, folder):
    """Copy an ISO or vfat image's files, where mounting it would need a loop device."""
    folder.mkdir(parents=True)
    if image.read_bytes()[0x8001:0x8006] != b"CD001":
        run("mcopy", "-s", "-i", image, "::*", folder)
        return
    for name in run("isoinfo", "-R", "-f", "-i", image).splitlines():
        if content := run("isoinfo", "-R", "-x", name, "-i", image):
            (path := folder / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
