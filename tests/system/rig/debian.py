"""The guest's operating system: a small Debian 12, built once and cached outside the clone."""

import re
import shutil
import sys
from pathlib import Path

from system.rig import cache
from system.rig.commands import run

_RELEASE = "bookworm"
_PACKAGES = (
    # The system
    *("ca-certificates", "dbus", "kmod", "locales", "procps", "rpm", "tzdata", "util-linux"),
    *("systemd", "systemd-sysv", "udev"),
    # Python
    *("python3", "python3-cffi-backend", "python3-click", "python3-cryptography"),
    *("python3-jinja2", "python3-requests", "python3-toml", "python3-yaml"),
    # Logins and the network
    *("iproute2", "iputils-ping", "openssh-client", "openssh-server", "passwd", "sudo"),
    # Disks
    *("btrfs-progs", "dosfstools", "e2fsprogs", "xfsprogs"),
    *("cloud-guest-utils", "cryptsetup-bin", "fdisk", "mdadm"),
    # What systemd loads to use a TPM
    *("libtss2-esys-3.0.2-0", "libtss2-mu0", "libtss2-rc0", "libtss2-tcti-device0"),
)
_WHEELS = ("msgspec==0.18.6",)  # Debian 12 lacks it. This is the oldest that we support.
_KERNEL = "linux-image-cloud-amd64"
_DRIVERS = (
    *("isofs", "udf", "vfat", "xfs", "btrfs", "md-mod", "raid1", "dm-crypt", "tpm_tis"),
    *("virtio_net", "bonding", "8021q", "bridge"),
)


def cached():
    """A folder that holds `root/` and `vmlinuz`. Copy the root before changing it."""
    return cache.cached("guest", Path(__file__).read_text(), _build)


def _build(folder):
    root = folder / "root"
    mirror = cache.mirror()
    # In its own mount namespace, an interrupted debootstrap leaves nothing mounted here.
    debootstrap = ("unshare", "--mount", "debootstrap", "--variant=minbase")
    run(*debootstrap, f"--include={','.join(_PACKAGES)}", _RELEASE, root, mirror, timeout=3000)
    for unused in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
        shutil.rmtree(root / unused)
    pip = (sys.executable, "-m", "pip", "install", "--python-version=3.11", "--only-binary=:all:")
    run(*pip, "--target", root / "usr/lib/python3/dist-packages", *_WHEELS)
    _add_kernel(folder, root)
    _disable_services(root)


def _disable_services(root):
    """Each would slow every boot. A test enables those that it needs."""
    for pattern in ("ssh*", "md*", "xfs*", "e2scrub*"):
        for link in root.glob(f"etc/systemd/system/*.wants/{pattern}"):
            link.unlink()
    (root / "etc/systemd/system/sshd.service").unlink(missing_ok=True)  # An alias of ssh.service.
    for key in root.glob("etc/ssh/ssh_host_*"):
        key.unlink()


def _add_kernel(folder, root):
    """Unpacked and not installed, since an NVMe root needs no initramfs."""
    version = re.search(r"Depends: linux-image-(\S+)", run("apt-cache", "depends", _KERNEL))[1]
    unpacked = folder / "kernel"
    unpacked.mkdir()
    run("apt-get", "download", f"linux-image-{version}", cwd=unpacked)
    run("dpkg", "-x", *unpacked.glob("*.deb"), unpacked)
    (unpacked / f"boot/vmlinuz-{version}").rename(folder / "vmlinuz")
    (root / "usr/lib/modules").mkdir(exist_ok=True)
    (unpacked / f"lib/modules/{version}").rename(root / f"usr/lib/modules/{version}")
    run("depmod", "--basedir", root, version)
    run("modinfo", "--basedir", root, "-k", version, *_DRIVERS)  # Fails if one is missing.
    shutil.rmtree(unpacked)
