"""Debian's Ignition and cloud-init, unpacked and never installed."""

import os
import sys

from system.rig.cache import cached, unpack_from_debian13, unpacked
from system.rig.commands import run

_CLOUD_INIT_NEEDS = ("jinja2", "oauthlib", "pyyaml", "requests", "jsonschema", "pyserial")
_CLOUD_INIT = ("cloud-init", "python3-configobj", "python3-jsonpatch", "python3-json-pointer")


def ignition():
    """A folder with `ignition-validate`, and `ignition-apply --root DIR FILE`."""
    folder = unpacked("ignition")
    command = folder / "usr/bin/ignition-apply"  # The program goes by the name it is called by.
    try:
        os.link(folder / "usr/lib/dracut/modules.d/30ignition/ignition", command)
    except FileExistsError:
        pass
    return command.parent


def cloud_init_libraries():
    """A folder to put on PYTHONPATH, for an interpreter other than Debian's."""

    def build(folder):
        run(sys.executable, "-m", "pip", "install", "--target", folder, *_CLOUD_INIT_NEEDS)

    return cached("cloud-init-libraries", f"{sys.version} {_CLOUD_INIT_NEEDS}", build)


def cloud_init():
    """Debian 13's package, unpacked. It runs on Debian 12's Python, in private namespaces only."""

    def build(folder):
        unpack_from_debian13(folder, *_CLOUD_INIT)
        run("/usr/bin/python3", "-m", "compileall", "-q", folder / "usr/lib/python3")

    return cached("cloud-init-newer", " ".join(_CLOUD_INIT), build)
