import shutil

import pytest

from system.rig import debian, debian13, releases
from system.rig.debs import AptRepository
from system.rig.guest import Guest
from system.rig.namespaces import Namespace
from system.rig.overlay import Overlay
from system.rig.rpms import Repository


def pytest_itemcollected(item):
    """Leave a slow test to `make test-long` where this folder repeats it on real datastores."""
    if item.get_closest_marker("slow"):
        item.add_marker("long")


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("repository"))


@pytest.fixture(
    scope="session",
    params=[
        *(pytest.param(each, marks=pytest.mark.long) for each in releases.EARLIER),
        releases.LAST,
    ],
)
def released(request, tmp_path_factory):
    """The RPMs of each release. They count as older than today's, even under the same version."""
    source = releases.unpack(request.param, tmp_path_factory.mktemp("released"))
    return Repository(source / "build", dist="~released", source=source)


@pytest.fixture(scope="session")
def debs(tmp_path_factory):
    return AptRepository(tmp_path_factory.mktemp("debs"))


@pytest.fixture(scope="session")
def debian_image():
    return debian13.image()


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


@pytest.fixture
def machine(private, tmp_path):
    (tmp_path / "overlay").mkdir()
    return Overlay(private, tmp_path / "overlay")
