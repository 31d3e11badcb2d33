"""The RPM's build runs our code where click is the only library, as in mock."""

import subprocess
import sys

import pytest

from support.node import REPOSITORY

_START_EACH_SOURCE = """
import importlib, pkgutil, runpy, sys
import ebc_providers.sources as sources
for name in ("msgspec", "yaml", "jinja2", "toml", "cryptography", "requests", "pyVmomi"):
    sys.modules[name] = None
for module in pkgutil.iter_modules(sources.__path__):
    importlib.import_module(f"{sources.__name__}.{module.name}")
runpy.run_path("packaging/manuals.py", run_name="__main__")
"""


@pytest.mark.slow
def test_the_sources_and_the_manuals_need_only_click(tmp_path):
    command = [sys.executable, "-c", _START_EACH_SOURCE, tmp_path / "share"]
    subprocess.run(command, cwd=REPOSITORY, check=True)
    assert (tmp_path / "share/man/man8/ebc-apply.8").exists()
