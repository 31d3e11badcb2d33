import json

import pytest

from ebc_providers.framework import first_boot
from support.node import OK, SETTINGS, USER_DATA

METAL = ("--variant", "metal")
FOLDER = "/var/lib/early-boot-config"
PROVISION = 'settings.provision.files."/a".contents = "x"'
EXPLAIN = ("early-boot-config", "show", "--delivered", "--explain")
STATUS = ("early-boot-config", "status")


def status(node):
    done = node.ebc("status", "--format=json", code=None)
    found = json.loads(done.stdout)
    assert (done.returncode, found["done"]) == ((1, False) if found["problems"] else (0, True))
    return found


def test_success_means_that_this_machines_latest_settings_took_effect(node):
    assert "not been gathered" in status(node)["problems"][0]
    node.dmi(board_asset_tag="i-aaa")
    node.write(USER_DATA, 'settings.timezone = "UTC"')
    node.ebc(*METAL)
    assert status(node)["done"]
    for user_data in (PROVISION, OK):
        node.write(USER_DATA, user_data)
        node.ebc(*METAL)
        found = status(node)
        assert found["apply"] is None and "not been applied" in found["problems"][0]
        node.run("ebc-apply")
        assert status(node)["done"]
    (node / FOLDER / "apply.ran").unlink()  # As after a second gather by the first release.
    assert status(node)["apply"] is None
    node.run("ebc-apply")
    node.dmi(board_asset_tag="i-bbb")
    assert "moved to another machine" in status(node)["problems"][0]


def test_host_settings_that_the_api_took_need_no_apply(node, serve):
    serve(lambda _: (204, ""), str(node / "s"))
    node.write(USER_DATA, OK)
    node.ebc(*METAL, "--socket-path", node / "s")
    assert status(node)["done"]


def test_a_missing_package_is_named(node):
    (node / "/usr/libexec/early-boot-config/bin").mkdir(parents=True)
    node.write(USER_DATA, f'{PROVISION}\nsettings.cluster.token = "0123456789abcdef0123"')
    for text in (node.ebc(*METAL).stderr, node.ebc("status", code=1).stdout):
        assert "othing will apply these settings" in text
        assert "early-boot-config-apply" in text and "early-boot-config-cluster" in text
    assert "lacks a package" in first_boot.failure()
    node.write("/usr/bin/ebc-apply", "")
    assert "early-boot-config-apply" not in node.ebc("status", code=1).stdout


@pytest.mark.parametrize(
    ("name", "content", "command"),
    [
        ("last-run.json", '{"version": 1, "outcome": "ok"}', STATUS),
        ("last-run.json", '{"outcome": "ok"}', STATUS),
        ("last-apply.json", '{"version": 1, "outcome": "\\ud800"}', STATUS),
        ("delivery.json", '{"version": 1, "machine": [], "layers": []}', STATUS),
        ("delivery.json", '{"version": 1, "machine": {}, "layers": 5}', EXPLAIN),
        ("settings.json", '{"a":' * 600 + "1" + "}" * 600, EXPLAIN),
        ("settings.json", '{"motd": "\\ud800"}', ["ebc-apply"]),
        ("settings.json", '{"kernel": 5}', ["ebc-apply"]),
    ],
    ids=range(8),
)
def test_a_damaged_record_is_named_with_its_remedy(node, name, content, command):
    node.write(SETTINGS, "{}")
    node.write(f"{FOLDER}/{name}", content)
    error = node.run(*command, code=1).stderr
    assert f"{name} is damaged" in error and "restore or remove it" in error
