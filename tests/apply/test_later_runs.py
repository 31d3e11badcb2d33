"""What a run makes of the files that an earlier run, or an earlier layer, has written."""

import json

import pytest

from support.ignition import config, file
from support.node import DEFAULTS, SETTINGS, USER_DATA
from support.snapshot import snapshot

JOURNAL = "/var/lib/early-boot-config/applied.json"
MODULES = "/etc/modules-load.d/early-boot-config.conf"
HOST = {
    "motd": "hi",
    "network": {"hostname": "a"},
    "kernel": {
        "sysctl": {"a": 1},
        "modules": {"sctp": {"autoload": True}, "x": {"allowed": False}},
    },
}


def deliver(node, settings):
    node.write(SETTINGS, json.dumps(settings))
    return node.run("ebc-apply")


def files(node):
    return [name for name, entry in snapshot(node.root).items() if entry[3]]


def test_a_host_file_goes_with_its_setting_unless_it_was_edited(node, apply):
    deliver(node, HOST)
    apply('directories."/other" = {}')
    assert len(files(node)) == 5
    node.write("/etc/motd", "mine")
    assert "/etc/motd stays" in deliver(node, {}).stderr
    assert files(node) == ["/etc/motd"]


def test_a_module_that_is_turned_off_leaves_a_file_without_a_record(node):
    node.write(MODULES, "sctp\nother\n")
    deliver(node, {"kernel": {"modules": {"sctp": {"autoload": False}}}})
    assert (node / MODULES).read_text() == "other\n"


def test_appended_text_is_there_once_and_goes_with_its_setting(node, apply):
    apply('files."/a" = { contents = "base\\n", append = ["x\\n"] }')
    apply('files."/a".append = ["x\\n"]')
    assert (node / "/a").read_text() == "base\nx\n"
    node.write("/a", "above\nbase\nx\nbelow\n")
    assert apply('files."/a".append = ["x\\n"]').stdout == ""
    apply('files."/a".append = []')
    assert (node / "/a").read_text() == "above\nbase\nbelow\n"


@pytest.mark.parametrize("old, warns", [("a", True), ("a\n", False), ("", False)])
def test_an_append_that_continues_a_line_is_warned_of(node, apply, old, warns):
    node.write("/a", old)
    assert ("no final newline" in apply('files."/a".append = ["b"]').stderr) == warns
    assert (node / "/a").read_text() == old + "b"


def test_hard_links_may_chain_and_become_files_of_their_own(node, apply):
    link = 'links."/{}" = {{ target = "/{}", hard = true }}\n'.format
    apply('files."/a".contents = "x"\n' + link("c", "b") + link("b", "a"))
    assert (node / "/a").stat().st_nlink == 3
    apply('files = { "/a" = { contents = "x" }, "/b" = { contents = "x", mode = 0o600 } }')
    assert [(node / name).stat().st_mode & 0o777 for name in "abc"] == [0o644, 0o600, 0o644]


@pytest.mark.parametrize(
    "record",
    [
        {"paths": [], "pending": []},
        {"paths": {}},
        {"paths": {"/a": ["append:x"]}, "pending": []},
        {"paths": {"/a": [5]}, "pending": []},
    ],
)
def test_a_damaged_journal_is_named(node, apply, record):
    node.write(JOURNAL, json.dumps({"version": 1, **record}))
    assert "applied.json is damaged" in apply('files."/a".append = ["x"]', code=1).stderr


def test_a_later_entry_beats_a_setting_and_one_without_contents_adds_to_it(node):
    node.write(DEFAULTS, '[settings]\nnetwork.hostname = "image"\nmotd = "hi"')
    mine = file("/etc/hostname", {"source": "data:,mine"}) | {"overwrite": True}
    more = {"path": "/etc/motd", "append": [{"source": "data:,more"}]}
    node.write(USER_DATA, config(files=[mine, more]))
    assert "replaces the earlier settings.network.hostname" in node.ebc("--variant=metal").stderr
    node.run("ebc-apply")
    assert (node / "/etc/hostname").read_text() == "mine"
    assert (node / "/etc/motd").read_text() == "hi\nmore"
    assert "unknown" not in node.ebc("show", "--delivered", "--explain").stderr
    # Release 0.1.0 delivered both.
    node.write(SETTINGS, json.dumps(node.settings() | {"network": {"hostname": "image"}}))
    shown = node.ebc("show", "--delivered", "--explain")
    assert "unknown" not in shown.stderr and 'hostname = "image"' in shown.stdout


@pytest.mark.parametrize(
    "target, message",
    [("/d", "to a directory"), (".", "to a directory"), ("/f/x", "under a file"), ("l", "loop")],
)
def test_check_refuses_a_hard_link_that_no_machine_can_make(node, target, message):
    text = f"""[settings.provision]
    directories."/d" = {{}}
    files."/f" = {{}}
    links."/srv/l" = {{ target = "{target}", hard = true }}"""
    assert message in node.ebc("check", "-", stdin=text, code=1).stderr


@pytest.mark.slow
def test_a_deep_tree_is_made_and_erased(node, apply):
    apply(f'files."{"/d" * 1100}" = {{}}')
    apply('files."/d" = { contents = "x", overwrite = true }')
    assert (node / "/d").read_text() == "x"
