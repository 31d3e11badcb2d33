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


def test_drop_ins_merge_by_name_and_etc_replaces_or_masks(node):
    lib, etc = (f"{prefix}/early-boot-config/user-data.d" for prefix in ("/usr/lib", "/etc"))
    node.write(f"{etc}/10-first.toml", "settings = { order = 1, first = true }")
    node.write(f"{lib}/20-second", "settings.order = 2")
    node.write(f"{lib}/30-replaced.toml", "settings.replaced = true")
    node.write(f"{etc}/30-replaced.toml", "settings.replacement = true")
    node.write(f"{lib}/40-masked.toml", "settings.masked = true")
    (node / f"{etc}/40-masked.toml").symlink_to("/dev/null")
    node.write(f"{etc}/50-old.toml.rpmsave", "not user data")
    assert node.provide("local-drop-ins") == {"order": 2, "first": True, "replacement": True}
    node.write(f"{etc}/60-broken.toml", "[settings")
    assert f"{etc}/60-broken.toml" in node.refusal("local-drop-ins")


def test_every_variant_has_the_local_sources_and_generic_has_all():
    variants = (REPOSITORY / "data-providers.d").iterdir()
    links = {variant.name: {link.name for link in variant.iterdir()} for variant in variants}
    assert all("-local-" in name for name in links["metal"])
    for name, own in links.items():
        assert links["metal"] <= own <= links["generic"], name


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
@pytest.mark.slow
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
