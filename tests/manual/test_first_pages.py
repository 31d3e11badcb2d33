"""The README, the tutorial and the recipes work as written."""

import re

from support.manual import blocks
from support.node import BIN, REPOSITORY


def test_the_readme_shows_what_make_run_and_plan_print(node, tmp_path):
    (tmp_path / ".venv").symlink_to(BIN.parent)
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    user_data = REPOSITORY / "examples/cloud-config/user-data.yaml"
    assert blocks("README.md", "yaml") == [user_data.read_text()]
    make = ("make", "--file", REPOSITORY / "Makefile", "--assume-old=.venv/.base", "run")
    ran = node.run(*make, cwd=tmp_path, env={"MAKEFLAGS": "", "MAKELEVEL": "0", "VENV": ".venv"})
    planned = node.run("sh", "-c", blocks("README.md", "sh")[1], cwd=tmp_path)
    for excerpt, done in zip(blocks("README.md", "text"), (ran, planned), strict=True):
        assert re.search(".*".join(map(re.escape, excerpt.split("  …\n"))), done.stdout, re.S)
    assert (tmp_path / "build/demo/etc/app.conf").read_text() == "port = 8080"
    by_hand = node.run("sh", "-c", ran.stdout.splitlines()[-1], cwd=tmp_path)
    assert "web-1" in by_hand.stdout
