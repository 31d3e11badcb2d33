"""Debian's Ignition and cloud-init, unpacked and never installed."""

import os
import shutil
import sys

from system.rig.cache import cached, unpacked
from system.rig.commands import run

_CLOUD_INIT_NEEDS = (
    *("jinja2", "oauthlib", "configobj", "pyyaml", "requests"),
    *("jsonpatch", "jsonschema", "pyserial", "netifaces"),
)


def ignition():
    """A folder with `ignition-validate`, and `ignition-apply --root DIR FILE`."""
    folder = unpacked("ignition")
    command = folder / "usr/bin/ignition-apply"  # The program goes by the name it is called by.
    try:
        os.link(folder / "usr/lib/dracut/modules.d/30ignition/ignition", command)
    except FileExistsError:
        pass
    return command.parent


def cloud_init():
    """A folder to put on PYTHONPATH. Run it only inside private namespaces, on an overlay."""

    def build(folder):
        source = unpacked("cloud-init") / "usr/lib/python3/dist-packages/cloudinit"
        shutil.copytree(source, folder / "cloudinit")
        run(sys.executable, "-m", "pip", "install", "--target", folder, *_CLOUD_INIT_NEEDS)
        run(sys.executable, "-m", "compileall", "-q", folder / "cloudinit")

    return cached("cloud-init-python", f"{sys.version} {_CLOUD_INIT_NEEDS}", build)
