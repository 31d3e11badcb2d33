import json
import sys

import pytest

from support.node import DEFAULTS, HI, OK, OVERRIDES, REPOSITORY, USER_DATA

LAUNCHERS = sorted((REPOSITORY / "providers/bin").iterdir())
HEAVY = {"click", "cryptography", "email", "http", "jinja2", "msgspec", "requests", "ssl", "yaml"}


@pytest.mark.parametrize(
    ("name", "path"),
    [("local-defaults", DEFAULTS), ("local-file", USER_DATA), ("local-overrides", OVERRIDES)],
)
def test_reads_its_file(node, name, path):
    node.write(path, OK)
    done = node.run(
        f"{name}-user-data-provider",
        *("--root", node.root, "--log-level", "ERROR"),
        env={"EARLY_BOOT_CONFIG_ROOT": str(node.root.parent)},
    )
    assert (json.loads(done.stdout), done.stderr) == ({"json": HI, "desc": path}, "")


def test_a_broken_file_is_not_an_absent_one(node):
    (node / USER_DATA).mkdir(parents=True)
    assert "Is a directory" in node.refusal("local-file")
    (node / DEFAULTS).parent.mkdir()
    (node / DEFAULTS).symlink_to("gone")
    assert "link to nothing" in node.refusal("local-defaults")
    (node / OVERRIDES).symlink_to("/large")
    node.write("/large", bytes(17 << 20))
    assert "16 MiB" in node.refusal("local-overrides")


@pytest.mark.parametrize("launcher", LAUNCHERS, ids=lambda path: path.name)
def test_with_nothing_to_read_it_prints_nothing_and_loads_no_heavy_module(node, launcher):
    done = node.run(sys.executable, "-X", "importtime", launcher)
    imported = {line.split("|")[-1].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert done.stdout == ""
    assert "ebc_core" in imported
    assert not imported & HEAVY
    assert "--root" in node.run(launcher.name, "--help").stdout


@pytest.mark.parametrize(
    "env",
    [
        {"EARLY_BOOT_CONFIG_ROOT": ""},
        {"EARLY_BOOT_CONFIG_ROOT": "/no/such/root"},
        {"EARLY_BOOT_CONFIG_LOG_LEVEL": "loud"},
    ],
)
def test_a_wrong_variable_is_bad_usage(node, env):
    assert next(iter(env)) in node.run("local-file-user-data-provider", env=env, code=2).stderr
