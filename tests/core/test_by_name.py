"""Sets by name, and `false` in place of an entry."""

import json
import tomllib

import jsonschema
import pytest

from ebc_core.runtime.errors import Failure
from ebc_core.schema.json_schema import json_schema
from ebc_core.schema.parsing import parse
from ebc_core.schema.validation import validated
from ebc_core.settings.settings_json import Layer
from support.node import DEFAULTS, OVERRIDES, USER_DATA

KEYS = "users.u.ssh-authorized-keys"
A, B = (f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{letter * 43} {letter}@test" for letter in "AB")


def layered(*texts):
    tables = ({"provision": tomllib.loads(text)} for text in texts)
    return validated([Layer(f"l{n}", "", table) for n, table in enumerate(tables)])


@pytest.mark.parametrize(
    "texts, keys, warning",
    [
        ([f'{KEYS}.fleet = "{A}"', f'{KEYS}.own = "{B}"'], [A, B], ""),
        ([f'{KEYS} = ["{A}"]', f'{KEYS}.own = "{B}"'], [A, B], ""),
        ([f'{KEYS}.fleet = "{A}"', f'{KEYS}.fleet = "{B}"'], [B], ""),
        ([f'{KEYS} = {{ a = "{A}", b = "{B}" }}', f"{KEYS}.a = false"], [B], ""),
        ([f'{KEYS} = ["{A}", "{B}"]', f'{KEYS}."{A}" = false'], [B], ""),
        ([f'{KEYS}.fleet = "{A}"', f'{KEYS} = ["{B}"]'], [B], "drops A@test; to keep that"),
        ([f'{KEYS}.fleet = "{A}"', f'{KEYS} = ["{B}", "{A}"]'], [B, A], ""),
        (['users.u.groups = ["adm"]', 'users.u.groups = ["video"]'], [], "l1: settings.provision"),
        (["users.u = {}", "users.v = false"], [], "users.v is false, but no earlier layer"),
    ],
)
def test_a_table_adds_and_a_list_replaces(texts, keys, warning, capfd):
    assert parse(layered(*texts)).provision.users["u"].ssh_authorized_keys == keys
    logged = capfd.readouterr().err
    assert warning in logged if warning else not logged


@pytest.mark.slow
def test_names_stand_for_groups_and_packages_and_the_json_schema_agrees():
    text = """
    users.u.groups = { adm = true, 10 = true, video = false }
    packages.install = { nginx = true, jq = "1.6" }
    files."/a" = false
    """
    parsed = parse(layered(text)).provision
    assert parsed.users["u"].groups == ["adm", 10]
    assert parsed.packages.install == ["nginx", "jq=1.6"]
    validator = jsonschema.Draft202012Validator(json_schema())
    assert validator.is_valid({"provision": tomllib.loads(text)})
    assert not validator.is_valid({"provision": {"files": {"/a": True}}})


def test_an_error_names_the_item_and_its_layer():
    with pytest.raises(Failure, match=r"^l1: settings.provision.users.u.groups.-x must be"):
        layered("users.u.groups.adm = true", "users.u.groups.-x = true")


def test_a_withdrawn_entry_is_not_delivered_and_is_explained(node):
    start = "[settings.provision]\n"
    node.write(DEFAULTS, start + 'files."/a".mode = 0o600\nfiles."/b" = {}\nusers.u.groups = ["x"]')
    node.write(USER_DATA, start + 'files."/a" = false\nfiles."/b" = false\nusers.u.groups.y = true')
    node.write(OVERRIDES, start + 'files."/a".contents = "new"')
    node.ebc("--variant", "metal")
    assert node.settings()["provision"]["files"] == {"/a": {"contents": "new"}}
    explained = json.loads(node.ebc("show", "--delivered", "--explain", "--format=json").stdout)
    winners = {each["key"]: each["provider"][:2] for each in explained}
    assert winners == {
        'provision.files."/a".contents': "99",
        'provision.files."/b"': "20",
        "provision.users.u.groups.x": "10",
        "provision.users.u.groups.y": "20",
    }
