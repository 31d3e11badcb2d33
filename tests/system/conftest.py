import shutil
import subprocess

import pytest

from support.node import REPOSITORY
from system.rig import debian
from system.rig.commands import run
from system.rig.guest import Guest
from system.rig.namespaces import Namespace
from system.rig.rpms import Repository

FIRST_RELEASE = "df47a38"


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("repository"))


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The RPMs of release 0.1.0."""
    if subprocess.run(["git", "-C", REPOSITORY, "cat-file", "-e", FIRST_RELEASE]).returncode:
        pytest.skip("this copy of the source lacks the history")
    folder = tmp_path_factory.mktemp("released")
    run("git", "-C", REPOSITORY, "archive", "--prefix=source/", "-o", folder / "tar", FIRST_RELEASE)
    run("tar", "-xf", folder / "tar", "-C", folder)
    toml = "%separate python3-toml python3dist(toml)\n"
    return Repository(folder / "rpm", source=folder / "source", more_stand_ins=toml)


@pytest.fixture(scope="session")
def base_system():
    """Built before the per-test guard, which drops the proxy variables that a download may need."""
    return debian.cached()


@pytest.fixture
def new_guest(tmp_path_factory, base_system, repository):
    """new_guest(*subpackages, files=, disks=) gives a Guest. Only its logs outlast the test."""
    folders = []

    def make(*subpackages, base=base_system, packages=repository, **options):
        folders.append(tmp_path_factory.mktemp("guest"))
        return Guest(folders[-1], base, packages, *subpackages, **options)

    yield make
    for folder in folders:
        shutil.rmtree(folder / "root", ignore_errors=True)
        for image in folder.glob("*.img"):
            image.unlink()


@pytest.fixture
def private():
    with Namespace() as namespace:
        yield namespace
