"""Debian 13, in folders that are built once and cached: one to build packages in, and an image."""

import re
import shutil
from pathlib import Path

from system.rig import cache
from system.rig.commands import run

_BUILD_TOOLS = (
    *("apt-utils", "debhelper", "dh-python", "lintian", "make", "pybuild-plugin-pyproject"),
    *("python3-all", "python3-click", "python3-hatchling"),
)
# The part of Debian's own cloud image that takes part in a first boot.
_IMAGE = (
    *("ca-certificates", "dbus", "kmod", "procps", "systemd", "systemd-sysv", "udev"),
    *("cloud-guest-utils", "cloud-init", "dhcpcd-base", "e2fsprogs", "fdisk", "netplan.io"),
    *("iproute2", "openssh-client", "openssh-server", "sudo"),
)
_KERNEL = "linux-image-cloud-amd64"
_INSIDE = """set -eu
root=$1 shared=$2
shift 2
mount --bind "$root" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/run"
[ -z "$shared" ] || mount --bind "$shared" "$root/mnt"
exec env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive chroot "$root" "$@"
"""


def inside(root, script, *, shared="", online=False):
    """Run a shell script in a system's folder, where /mnt is the folder `shared`."""
    assert Path(root).resolve() != Path("/")
    private = ("unshare", "--mount", "--uts", "--pid", "--fork", *(() if online else ("--net",)))
    return run(*private, "sh", "-c", _INSIDE, "-", root, shared, "sh", "-euc", script, timeout=3000)


def copy(source, target):
    run("cp", "--archive", "--reflink=auto", source, target)
    return target


def builder():
    """A system with the tools that build and check packages."""

    def build(folder):
        _install(copy(minimal(), folder / "root"), _BUILD_TOOLS)

    return cache.cached("debian13-builder", " ".join(_BUILD_TOOLS), build) / "root"


def image():
    """A folder with `root/`, which has cloud-init, and `vmlinuz`. Copy the root to change it."""

    def build(folder):
        root = copy(minimal(), folder / "root")
        _install(root, _IMAGE)
        _add_kernel(folder, root)
        inside(root, "systemctl enable systemd-networkd; rm /etc/ssh/ssh_host_*; :>/etc/machine-id")

    return cache.cached("debian13-image", " ".join(_IMAGE), build)


def minimal():
    def build(folder):
        root = folder / "root"
        debootstrap = ("unshare", "--mount", "debootstrap", "--variant=minbase")
        run(*debootstrap, "trixie", root, cache.mirror(), timeout=3000)
        (root / "etc/dpkg/dpkg.cfg.d/fast").write_text("force-unsafe-io\n")
        # Installing a package starts no service.
        (policy := root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
        shutil.copy("/etc/hosts", root / "etc/hosts")
        inside(root, "apt-get update; apt-get clean", online=True)

    return cache.cached("debian13", "minbase", build) / "root"


def _install(root, packages):
    script = f"apt-get install -y --no-install-recommends {' '.join(packages)}; apt-get clean"
    inside(root, script, online=True)


def _add_kernel(folder, root):
    """Unpacked and not installed, since an NVMe root needs no initramfs."""
    depends = inside(root, f"apt-cache depends {_KERNEL}")
    version = re.search(r"Depends: linux-image-(\S+)", depends)[1]
    (unpacked := folder / "kernel").mkdir()
    script = f"""cd /mnt; apt-get download linux-image-{version}; dpkg -x *.deb .
    mkdir -p /usr/lib/modules; mv usr/lib/modules/{version} /usr/lib/modules; depmod {version}"""
    inside(root, script, shared=unpacked, online=True)
    (unpacked / f"boot/vmlinuz-{version}").rename(folder / "vmlinuz")
    shutil.rmtree(unpacked)
