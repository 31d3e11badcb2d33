import os

import pytest

from ebc_core.runtime import files
from ebc_core.runtime.node import path
from support.node import HI, OK, OVERRIDES, USER_DATA


def test_links_and_dots_resolve_as_after_a_chroot(node):
    node.write("/real/deep/file", "")
    links = {"abs": "/real/deep", "up": "../../../real", "chain": "abs/file", "loop": "/loop"}
    for name, target in links.items():
        (node / name).symlink_to(target)
    for name, followed, unfollowed in [
        ("/", "", ""),
        ("/../../real/./deep//", "/real/deep", "/real/deep"),
        ("/abs", "/real/deep", "/abs"),
        ("/abs/../new", "/real/new", "/real/new"),
        ("/up/deep/file", "/real/deep/file", "/real/deep/file"),
        ("/missing/../chain", "/real/deep/file", "/chain"),
    ]:
        assert path(name) == f"{node.root}{followed}"
        assert path(name, follow=False) == f"{node.root}{unfollowed}"
    with pytest.raises(OSError, match="levels of symbolic links"):
        path("/loop/file")


def test_a_boot_reads_and_writes_nothing_outside_the_root(node, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "data").write_text("settings.motd = 'of the workstation'")
    node.write(f"{outside}/data", OK)
    (node / USER_DATA).parent.mkdir(parents=True)
    (node / USER_DATA).symlink_to(outside / "data")
    (node / "/var/lib/early-boot-config").symlink_to(outside)
    (node / OVERRIDES).parent.mkdir()
    (node / OVERRIDES).symlink_to("/dev/null")
    node.ebc("--variant", "metal")
    node.run("ebc-apply")
    assert os.listdir(outside) == ["data"]
    assert HI["motd"] in (node / f"{outside}/settings.json").read_text()
    (outside / "settings.json").write_text("{}")
    node.ebc("reset")
    assert sorted(os.listdir(outside)) == ["data", "settings.json"]


@pytest.mark.slow
def test_a_directory_is_made_at_any_depth(node):
    deepest = f"{node.root}{'/d' * 1100}"
    files.make_directory(deepest, 0o700)
    modes = [os.stat(each).st_mode & 0o777 for each in (deepest, os.path.dirname(deepest))]
    os.removedirs(deepest)  # pytest's own clean-up recurses.
    assert modes == [0o700, 0o755]
