"""The RPMs in a local repository, and dnf to put them in a scratch root."""

import os
import re
from pathlib import Path

from support.node import REPOSITORY
from system.rig.commands import run

NAME = "early-boot-config"
_OFFLINE = ("unshare", "--net", "--mount")


class Repository:
    """What `make rpm` builds, with stand-ins for the distribution. `dist` extends the release."""

    def __init__(self, folder, dist=None, source=REPOSITORY):
        self.folder, self.source = folder, source
        flags = [f"RPM_FLAGS=--define 'dist {dist}'"] if dist else []
        run(*_OFFLINE, "make", "-C", source, "rpm", f"RPM_DIR={folder}", *flags)
        self.built = sorted(folder.glob("*RPMS/**/*.rpm"))
        stand_ins = folder / "distribution.spec"
        stand_ins.write_text(self._stand_ins(source))
        run("rpmbuild", "-bb", "--define", f"_topdir {folder}", stand_ins)
        run("createrepo_c", folder / "RPMS")
        (folder / "dnf.conf").write_text("[main]\nreposdir=/dev/null\ngpgcheck=0\n")

    def _stand_ins(self, source):
        spec = Path(__file__).with_name("distribution.spec").read_text()
        for variant in os.listdir(source / "data-providers.d"):
            spec += f"%separate platform-{variant} variant-platform({variant})\n"
        required = run("rpm", "-qp", "--requires", *self.folder.glob("RPMS/*/*.rpm"))
        for name in set(re.findall(r"(?m)^\w[\w.+-]*$", required)) - set(spec.split()):
            spec += f"%separate {name}\n"
        return spec

    def install(self, root, *packages):
        return self.dnf(root, "install", *packages)

    def dnf(self, root, *arguments):
        assert root.resolve() != Path("/")
        return run(
            *(*_OFFLINE, "dnf", "--assumeyes", "--noplugins", "--refresh", "--releasever=1"),
            *("--config", self.folder / "dnf.conf", "--installroot", root),
            *("--repofrompath", f"local,file://{self.folder}/RPMS"),
            *arguments,
        )


def installed(root):
    return set(run("rpm", "--root", root, "-qa", "--queryformat", "%{NAME}\n").split())
