"""delivery.json and access.json leave their texts to settings.json, and lose nothing by it."""

import json
import os
import random
import shutil

import pytest

from ebc_core import state
from support.credentials import HASH, KEY
from support.node import DEFAULTS, REPOSITORY, SETTINGS, USER_DATA

TEXTS = ("", "=", "==", '=["a"]', "short", "a longer text", "=a longer text", "é\0\n and more")


def random_table(chance, depth=3):
    def value():
        kind = chance.randrange(5 if depth else 3)
        if kind == 3:
            return list(random_table(chance, depth - 1).values())
        return random_table(chance, depth - 1) if kind == 4 else chance.choice((*TEXTS, 1, None))

    return {key: value() for key in chance.sample(("a", "b", "=", "provision", "users"), 3)}


@pytest.mark.parametrize("seed", range(3))
def test_any_layer_is_read_back_as_it_was(seed):
    chance = random.Random(seed)
    settings = random_table(chance)
    layers = [
        {"settings": own, "parts": {"a": random_table(chance)}, "vendor": [(["a"], own.get("a"))]}
        for own in (settings, *(random_table(chance) for _ in range(50)))
    ]
    state.write_json(state.SETTINGS, settings)
    state.write_delivery({"layers": layers}, settings)
    assert state.read_record(state.DELIVERY)["layers"] == layers


@pytest.fixture
def stored(node):
    """A machine with a password in its image, an inline secret, and an appended credential."""
    shutil.copytree(REPOSITORY / "tests/stored/0.3.0/secrets", node.root, dirs_exist_ok=True)
    node.link_providers("10-local-defaults", "20-local-user-data")
    return node


def test_what_release_0_3_0_stored_of_secrets_opens(stored):
    explained = stored.ebc("show", "motd", "--delivered", "--explain").stdout
    assert '"inline"' in explained and 'overrides 10-local-defaults: "default"' in explained
    image = state.read_record(state.ACCESS)["layers"]["10-local-defaults"]
    assert image["provision"]["users"]["core"]["password-hash"] == HASH
    assert "content differs" not in stored.ebc("blame", "/etc/app.conf", code=None).stdout
    stored.write(SETTINGS, (stored / SETTINGS).read_text().replace('"inline"', '"edited"'))
    assert "origins are unknown" in stored.ebc("show", "--delivered", "--explain").stderr


@pytest.mark.as_root
@pytest.mark.slow
def test_an_appended_secret_from_that_release_is_rotated(stored):
    stored.write("/etc/app.conf", "above\n" + (stored / "/etc/app.conf").read_text())
    stored.write("/etc/credstore/db", "second\n")
    stored.ebc("rerun")
    assert (stored / "/etc/app.conf").read_text() == "above\nown\nsecond\n"


@pytest.mark.as_root
@pytest.mark.slow
def test_safe_mode_gives_the_images_password_although_the_settings_are_damaged(node):
    node.write("/etc/passwd", f"core:x:{os.getuid()}:{os.getgid()}::/home/core:/bin/sh\n")
    node.write("/etc/group", f"core:x:{os.getgid()}:\n")
    node.write("/etc/shadow", "core:*:1::::::\n")
    user = f'{{ password-hash = "{HASH}", ssh-authorized-keys = ["{KEY}"] }}'
    node.write(DEFAULTS, f"[settings.provision]\nsafe-mode = true\nusers.core = {user}")
    node.write(USER_DATA, 'settings.motd = "hi"')
    node.link_providers("10-local-defaults", "20-local-user-data")
    node.ebc()
    assert HASH not in json.dumps(state.read_json(state.ACCESS))
    node.write(SETTINGS, "{")
    node.ebc("boot", code=1)
    assert HASH in (node / "/etc/shadow").read_text()
    assert KEY in (node / "/home/core/.ssh/authorized_keys").read_text()
