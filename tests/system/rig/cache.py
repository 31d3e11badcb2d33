"""What takes long to build is built once, and kept outside the clone."""

import fcntl
import hashlib
import os
import shutil
import tempfile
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


def mirror():
    """Return the address of the Debian mirror that this machine uses."""
    run("apt-get", "update", "-qq")
    query = ("apt-get", "indextargets", "--format", "$(REPO_URI)", "Codename: bookworm")
    return run(*query, "Origin: Debian").split()[0]


def unpacked(*packages):
    """Debian packages that must not be installed here, since they would act on this machine."""
    return cached(packages[0], " ".join(packages), lambda folder: _unpack(folder, packages))


def unpack_from_debian13(folder, *packages):
    """Unpack Debian 13's packages, and leave this machine's own apt lists as they are."""
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    with tempfile.TemporaryDirectory() as apt:
        Path(apt, "lists").mkdir()
        Path(apt, "sources.list").write_text(f"deb [signed-by={keyring}] {mirror()} trixie main\n")
        sources = f"-oDir::Etc::SourceList={apt}/sources.list", "-oDir::Etc::SourceParts=-"
        _unpack(
            folder, packages, *sources, f"-oDir::State::Lists={apt}/lists", f"-oDir::Cache={apt}"
        )


def _unpack(folder, packages, *apt_options):
    run("apt-get", *apt_options, "update", "-qq")
    run("apt-get", *apt_options, "download", *packages, cwd=folder)
    for archive in folder.glob("*.deb"):
        run("dpkg", "-x", archive, folder)
        archive.unlink()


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
