"""What takes long to build is built once, and kept outside the clone."""

import fcntl
import hashlib
import os
import shutil
from pathlib import Path

from system.rig.commands import run


def cached(name, recipe, build):
    """The folder that `build(folder)` filled. Any change to the text `recipe` makes a new one."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "early-boot-config")
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            unfinished = folder.with_suffix(".new")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir()
            build(unfinished)
            unfinished.rename(folder)
    return folder


def unpacked(*packages):
    """Debian packages that must not be installed here, since they would act on this machine."""

    def build(folder):
        run("apt-get", "update", "-qq")
        run("apt-get", "download", *packages, cwd=folder)
        for archive in folder.glob("*.deb"):
            run("dpkg", "-x", archive, folder)
            archive.unlink()

    return cached(packages[0], " ".join(packages), build)


def conda(*packages):
    """The bin folder of an environment with these conda-forge packages."""

    def build(folder):
        folder.rmdir()
        run(
            "micromamba",
            "create",
            "-qy",
            "-p",
            folder,
            "--override-channels",
            "-c",
            "conda-forge",
            *packages,
        )

    return cached(packages[0].partition("=")[0], " ".join(packages), build) / "bin"
