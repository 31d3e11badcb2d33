"""What reaches a terminal: no secret, no control character, and nothing in the wrong file."""

import json
import sys
import tomllib

import pytest

from ebc_orchestrator.masking import masked
from support.node import OK, USER_DATA

METAL = ("--variant", "metal")
CONTROLS = "\x7f\x85\x9b\u061c\u200f\u2028\u2029\u202e\u2066"


@pytest.mark.parametrize(
    ("key", "value", "shown"),
    [
        ("provision.fetch.http-proxy", "me@corp.test:S@p.test:3128", "*@p.test:3128"),
        ("provision.fetch.http-proxy", "http://me:my S@p.test:3128", "http://*@p.test:3128"),
        ("network.https-proxy", "me: S/S\nS@p.test", "*@p.test"),
        ("a", "https://f.test/our ca.pem?sig=S S", "https://f.test/our ca.pem?*"),
        ("a", f"https://f.test/{'a' * 3000}?S", f"https://f.test/{'a' * 3000}?*"),
        ("a", "https://me:S/S@S@f.test/a?S", "https://*@f.test/a?*"),
        ("a", "https://me:S?S@f.test/a", "https://*"),
        ("a", "https://f.test:1/a?to=a@b&sig=S", "https://*"),
        ("a", "https://f.test/a?to=a@b&sig=S", "https://f.test/a?*"),
        ("a", "me:S@tcp(db.test)/a", "*@tcp(db.test)/a"),
        ("a", "f.test/a?sig=S", "f.test/a?*"),
        ("a", "host=db.test password=S", "host=db.test password=*"),
        ("a", " DATA:,S", "*"),
        ("a", {"https://me:S@f.test": 1}, {"https://*@f.test": 1}),
        ("motd", "See https://a.test/b\nWhy? Ask: me@a.test", None),
        ("bootstrap-commands.join.commands", [["join", "S"]], [["*", "*"]]),
        ("bootstrap-commands.join.mode", "once", None),
        ("a", "://a:" * 200_000, None),
        ("a", "://a" * 200_000, None),
    ],
    ids=range(19),
)
def test_masking(key, value, shown):
    found = json.dumps(masked(tuple(key.split(".")), value))
    assert json.loads(found.replace("<hidden>", "*")) == (shown or value)


def test_control_characters_are_escapes_that_read_back(node):
    odd = f"{CONTROLS}\x1b\n\\x'\""
    files = {f"/a{CONTROLS}": {"contents": "x"}}
    settings = {odd: {odd: odd, "": [{odd: 1}]}, "provision": {"files": files}}
    path = node.write(USER_DATA, json.dumps({"settings": settings}))
    node.write("/layer", json.dumps({"json": settings, "desc": odd}))
    node.shell_provider("10-a", f"cat {node / 'layer'}")

    def printed(*command):
        done = node.run(*command)
        assert not set(done.stdout + done.stderr) & set(f"{CONTROLS}\x1b")
        return done.stdout

    assert json.loads(printed("early-boot-config", "show")) == settings
    path.write_text(printed("early-boot-config", "show", "--format=toml"))
    assert tomllib.loads(path.read_text()) == {"settings": settings}
    assert json.loads(printed("local-file-user-data-provider"))["json"] == settings
    revealed = printed("early-boot-config", "show", "--explain", "--reveal", "--format=json")
    assert odd in [row["value"] for row in json.loads(revealed)]
    assert "\\u009b" in printed("early-boot-config", "show", "--explain")
    assert "\\u009b" in printed("early-boot-config", "check", path)
    changes = json.loads(printed("ebc-apply", "--dry-run", "--format=json", path))["changes"]
    assert [change["what"] for change in changes] == list(files)
    assert "\\x9b" in printed("ebc-apply", "--dry-run", path)


@pytest.mark.parametrize("closed", ["2>&-", "<&- >&- 2>&-"])
def test_no_file_takes_the_place_of_a_closed_stream(node, closed):
    script = f"""from ebc_core.runtime import entry, log
def main():
    with open({str(node / "file")!r}, "w"):
        log.error("a line for the console")
entry.run(main)"""
    node.run("sh", "-c", f'exec "$@" {closed}', "sh", sys.executable, "-c", script)
    assert (node / "file").read_text() == ""


def test_a_closed_stdout_fails_only_a_command_whose_result_it_is(node):
    path = node.write(USER_DATA, OK)
    node.run("sh", "-c", f"ebc-apply {path} >&-")
    assert (node / "/etc/motd").read_text() == "hi\n"
    lost = node.run("sh", "-c", "early-boot-config --variant metal show >&-", code=1)
    assert "stdout is closed" in lost.stderr


def test_only_writing_toml_needs_the_toml_package(node):
    def run(package, *arguments, code=0):
        hidden = f"import sys; sys.modules['toml'] = None; import {package}.main as m; m.main()"
        return node.run(sys.executable, "-c", hidden, *arguments, code=code).stderr

    path = node.write(USER_DATA, OK)
    run("ebc_orchestrator", *METAL)
    assert "needs toml" in run("ebc_orchestrator", *METAL, "show", "--format=toml", code=1)
    assert "needs toml" in run("ebc_publish", "iso", path, path, "-o", node / "iso", code=1)
