"""`convert` and `check --strict`, and what a boot with other formats does not load."""

import json
import random
import re
import tomllib

import pytest

from ebc_core.settings import toml_writer
from ebc_core.userdata.named_files import load_files
from support.credentials import KEY
from support.ignition import config, file
from support.node import REPOSITORY, USER_DATA

CONFIG = """#cloud-config
password: CANARY
write_files: [{path: /a, content: "one\\n'two'\\n", permissions: '0640'}]
runcmd: [echo "a\\b"]
"""


def test_each_format_means_what_the_input_does(node):
    path = node.write("/in", CONFIG)
    expected = load_files([str(path)])[1]
    expected["provision"]["script-folders"] = True
    text = node.ebc("convert", path).stdout
    assert tomllib.loads(text) == {"settings": expected}
    assert "mode = 0o640" in text and "\none\n'two'\n" in text and "CANARY" not in text
    as_json = node.ebc("convert", "--format", "json", "-", stdin=text).stdout
    printed = json.loads(node.ebc("convert", "--format", "provider", "-", stdin=as_json).stdout)
    assert printed["json"] == expected


def test_what_does_not_carry_over_is_named(node):
    text = "## template: jinja\n#cloud-config\nhostname: {{ v1.region }}\nfan: {config: a}\n"
    assert "fan is not supported" in node.ebc("convert", "-", stdin=text, code=1).stderr
    done = node.ebc("convert", "-", stdin=text + "early_boot_config: {skip_keys: ['*']}")
    assert "line 4: fan did not carry over" in done.stderr and "v1.region" in done.stderr
    assert "fan" not in done.stdout


@pytest.mark.parametrize("command", ["check", "convert"])
def test_the_refusal_of_an_applications_data_says_where_a_boot_skips_it(node, command):
    assert "a boot skips it where" in node.ebc(command, "-", stdin="ROLE=web", code=1).stderr
    assert "skips it" not in node.ebc(command, "-", stdin="[setings]\na = b", code=1).stderr


def test_any_text_survives_tidy_toml():
    choose = random.Random(1)
    pieces = ["'", '"', "'''", '"""', "\\", "\n", "\r", "\t", " ", "a", "é", "\0", "\x7f", "\u2028"]
    for _ in range(1000):
        text = "".join(choose.choices(pieces, k=choose.randrange(7)))
        document = {"settings": {text: {"a": text, "b": [text, {text: text}], "c": {}}}}
        assert tomllib.loads(toml_writer.dumps(document)) == document


def test_strict_fails_on_a_warning_even_if_it_is_not_shown(node):
    typo = "#cloud-config\ntimezon: UTC\n"
    assert "did you mean timezone" in node.ebc("check", "-", stdin=typo).stderr
    done = node.ebc("--log-level", "error", "check", "--strict", "-", stdin=typo, code=1)
    assert "1 warning" in done.stderr
    node.ebc("check", "--strict", "-", stdin=f"{CONFIG}ssh_authorized_keys: [{KEY}]")


def test_the_manual_shows_what_convert_prints(node):
    page = (REPOSITORY / "docs/reference/cloud-init.md").read_text()
    given, printed = (re.search(f"(?s)```{kind}\n(.*?)```", page)[1] for kind in ("yaml", "toml"))
    done = node.ebc("convert", "-", stdin=given)
    assert (done.stdout, done.stderr) == (printed, "")


@pytest.mark.parametrize(
    ("text", "is_loaded"),
    [
        ('#a comment\nsettings.provision.files."/a".contents = ""', False),
        (config(files=[file("/a", "")]), False),
        ("#cloud-config\nwrite_files: [{path: /a}]", True),
    ],
    ids=["toml", "ignition", "cloud-config"],
)
@pytest.mark.slow
def test_only_a_cloud_config_loads_yaml(node, text, is_loaded):
    node.write(USER_DATA, text)
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    provider = node.run("local-file-user-data-provider", env=env)
    node.shell_provider("10-given", f"cat {node.write('/given', provider.stdout)}")
    later = node.run("early-boot-config", env=env).stderr + node.run("ebc-apply", env=env).stderr
    assert (node / "/a").exists()
    assert bool(re.search(r"\| +yaml\n|formats.cloud_config", provider.stderr)) == is_loaded
    assert "ebc_core" in later and not re.search(r"\| +(yaml|jinja2)\n", later)
    assert "jinja2" not in provider.stderr
