import os
from contextlib import ExitStack

import pytest

from support import servers
from support.node import Node, guarded_environment


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch):
    """The guard around every test: a scratch root, and no inherited endpoint or credential."""
    scratch = Node(tmp_path / "root")
    guarded = guarded_environment(scratch.root)
    for name in set(os.environ) - set(guarded):
        monkeypatch.delenv(name)
    for name, value in guarded.items():
        monkeypatch.setenv(name, value)
    return scratch


@pytest.fixture
def serve():
    """serve(handler, ...) starts a loopback HTTP server that ends with the test."""
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(servers.Server(*args, **kwargs))
