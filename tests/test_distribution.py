import json
import shutil
import site
import sys
import tarfile
import venv

import pytest

from support.node import HI, OK, REPOSITORY, USER_DATA


@pytest.mark.slow
def test_a_wheel_built_from_the_sdist_runs_outside_the_checkout(node, tmp_path):
    node.run(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path / "dist", REPOSITORY)
    environment = tmp_path / "env"
    venv.create(environment)
    python = environment / "bin/python"
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    pip = (sys.executable, "-m", "pip", "--python", python)
    node.run(*pip, "install", "--no-deps", "--no-index", "--no-compile", wheel)
    # Borrow the libraries. A .pth file is not followed twice, so the checkout stays out of reach.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(site.getsitepackages()[0])
    node.write(USER_DATA, OK)
    command = (environment / "bin/early-boot-config", "--variant", "vmware")
    outside = {"cwd": tmp_path, "env": {"PATH": "/nonexistent"}}
    assert str(environment) in node.run(*command, "providers", **outside).stdout
    assert json.loads(node.run(*command, "show", **outside).stdout) == HI


def test_the_sdist_leaves_out_a_key_that_lies_in_the_clone(node, tmp_path):
    """The tutorial makes one there, and copies the built packages into an image."""
    clone = tmp_path / "clone"
    (clone / "core/ebc_core").mkdir(parents=True)
    for name in ("pyproject.toml", "README.md", "LICENSE", "core/ebc_core/__init__.py"):
        shutil.copy(REPOSITORY / name, clone / name)
    (clone / "fleet.key").write_text("private")
    node.run(sys.executable, "-m", "hatchling", "build", "--target", "sdist", cwd=clone)
    with tarfile.open(next(clone.glob("dist/*.tar.gz"))) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert "core/ebc_core/__init__.py" in names and "fleet.key" not in names


ABSENT_IN_A_BUILD = ("cryptography", "jinja2", "msgspec", "pyVmomi", "requests", "toml", "yaml")


def test_the_manuals_are_made_with_no_library_but_click(node, tmp_path):
    """That is all that a package build has."""
    script = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({ABSENT_IN_A_BUILD}))
runpy.run_path("packaging/manuals.py", run_name="__main__")
"""
    node.run(sys.executable, "-c", script, tmp_path, cwd=REPOSITORY)
    assert (tmp_path / "man/man8/ebc-cluster.8").exists()


@pytest.mark.slow
def test_each_launcher_gives_its_version_with_no_library_but_click(node):
    """A package build checks that."""
    script = f"""
import os, runpy, sys
sys.modules.update(dict.fromkeys({ABSENT_IN_A_BUILD}))
for path in sys.argv[1:]:
    if not (pid := os.fork()):
        sys.argv = [path, "--version"]
        runpy.run_path(path, run_name="__main__")
    assert os.waitpid(pid, 0)[1] == 0, path
"""
    one_for_each_source = {p.name.partition("-")[0]: p for p in REPOSITORY.glob("[op]*/bin/*")}
    launchers = [p for p in one_for_each_source.values() if "python" in p.read_text()[:30]]
    done = node.run(sys.executable, "-c", "import click" + script, *launchers)
    assert len(done.stdout.splitlines()) == len(launchers) > 20
