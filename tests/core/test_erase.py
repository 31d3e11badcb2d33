"""Erasing trees, and the mount table that says what must not be erased."""

import os
import resource

import pytest

from ebc_core.runtime import erase, files, mounts


@pytest.mark.slow
def test_a_tree_deeper_than_every_limit_is_erased_and_no_link_is_followed(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").touch()
    (top := tmp_path / "top").mkdir()
    (top / "kept").touch()
    current = os.open(top, os.O_RDONLY)
    for _ in range(1500):
        os.symlink(tmp_path / "outside", "link", dir_fd=current)
        os.mkdir("deeper", dir_fd=current)
        above, current = current, os.open("deeper", os.O_RDONLY, dir_fd=current)
        os.close(above)
    os.close(current)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        with files.opened_directory(str(tmp_path)) as parent:
            erase.empty(parent, "top", keep=["kept"])
            assert os.listdir(top) == ["kept"]
            erase.remove(parent, "top")
            erase.remove(parent, "absent")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert not top.exists() and (tmp_path / "outside/file").exists()


def test_mounts_are_matched_by_whole_path_components():
    points = ["/", "/data/b", "/data", "/database"]
    assert mounts.at_or_below("/data", points) == ["/data", "/data/b"]
    assert mounts.at_or_below("/", points) == sorted(points)
    assert ("/proc", "proc") in [(each.point, each.file_system) for each in mounts.table()]
