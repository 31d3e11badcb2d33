"""What is published does not depend on what is installed."""

import sys

import pytest

from ebc_core.runtime.errors import Failure
from ebc_publish import payload


def test_without_toml_files_that_would_become_toml_are_refused(node, monkeypatch):
    one, two = (str(node.write(name, f'settings.motd = "{name}"')) for name in "ab")
    script = str(node.write("c", "#!/bin/sh\n"))
    assert payload.load([one, two]).data.startswith(b"[settings]")
    others = [payload.load([one]), payload.load([one, script])]
    monkeypatch.setitem(sys.modules, "toml", None)
    assert [payload.load([one]), payload.load([one, script])] == others
    with pytest.raises(Failure, match="writing TOML needs toml"):
        payload.load([one, two])
