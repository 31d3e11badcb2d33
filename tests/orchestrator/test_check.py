"""`check`: every error with its line, the warnings of lock-outs, and the schema for editors."""

import json
import random
import subprocess
from contextlib import suppress

import jsonschema
import pytest

from ebc_cli.check import check_files
from ebc_core.logins import sudoers
from ebc_core.logins.keys import key_fault
from ebc_core.runtime.errors import Failure
from ebc_core.schema.json_schema import json_schema
from ebc_core.settings import toml_writer
from ebc_core.userdata.key_lines import KeyLines
from support import trees
from support.credentials import HASH, KEY

TOML = """# A comment with "quotes" and [brackets]
[settings]
motd = '''
provision.files = "not a key"
'''
network.hostname = "no spaces"

[settings.provision.files."/etc/a.conf"]
contnets = "x"
mode = 644

[settings.provision.users.core]
groups = [
  "bad name",  # the first
  "adm",
  "worse name",
]
[settings.provision.links]
"/etc/b" = { tagret = "a" }
"""
CLOUD_CONFIG = """#cloud-config
write_files:
  - path: /a
    permissions: rw
  - content: no path
users:
  - name: a
    uid: many
  - name: b
    shell: bash
runcmd: {a: b}
"""
IGNITION = """{"ignition": {"version": "3.4.0"},
 "storage": {"files": [
   {"path": "/a", "mode": "0644"},
   {"pth": "/b"},
   {"path": "/c", "contents": {"source": "ftp://host/c"}}]},
 "passwd": {"users": [{"name": "core",
   "homeDir": "relative"}]}}
"""
MIME = """Content-Type: multipart/mixed; boundary=b

--b

settings.motd = unquoted
--b

settings.motd = "fine"
settings.provision.timezone = 1
--b--
"""


@pytest.fixture
def check(tmp_path, monkeypatch, capfd):
    """check(name=text, ...) gives the JSON report, from this process."""
    monkeypatch.chdir(tmp_path)

    def run(**files):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text.encode())
        try:
            check_files(list(files), fetch=False, strict=False, as_json=True)
        except Failure:
            has_passed = False
        else:
            has_passed = True
        report = json.loads(capfd.readouterr().out)
        assert report["valid"] is has_passed
        return report

    return run


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip()])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TOML, {6: "hostname", 9: "contnets", 10: "0o644", 14: "[0]", 16: "[2]", 19: "tagret"}),
        (CLOUD_CONFIG, {4: "permissions", 5: "no path", 8: "uid", 10: "shell", 11: "runcmd"}),
        (IGNITION, {3: "mode", 4: "pth", 5: '"/c"', 7: "home-dir"}),
        ('{"settings": {\n"motd": 1,\n"kernel": {"sysctl": []}}}', {2: "motd", 3: "sysctl"}),
    ],
    ids=["toml", "cloud-config", "ignition", "json"],
)
def test_every_error_is_found_at_its_line(check, text, expected, save):
    errors = check(given=save(text))["errors"]
    assert [(error["file"], error["line"]) for error in errors] == [("given", n) for n in expected]
    for error in errors:
        assert expected[error["line"]] in error["message"]


def test_a_broken_file_or_part_hides_no_error_in_another(node, tmp_path):
    (tmp_path / "parts").write_text(MIME)
    (tmp_path / "last").write_text('\nsettings.kernel.modules."a b" = {}')
    command = ("check", "--format=json", "missing", "parts", "last")
    done = node.ebc(*command, cwd=tmp_path, code=1)
    errors = json.loads(done.stdout)["errors"]
    places = [(error["file"], error["part"], error["line"]) for error in errors]
    assert places == [("missing", None, None), ("parts", 1, 1), ("parts", 2, 2), ("last", None, 2)]
    logged = [f"error: {error['message']}" for error in errors]
    assert done.stderr.splitlines() == [*logged, "error: 4 errors"]


def test_the_search_for_errors_has_an_end(check):
    text = "".join(f'settings.provision.files."/{n}".mode = "x"\n' for n in range(150))
    assert [error["line"] for error in check(given=text)["errors"]] == list(range(1, 101))


def test_the_lines_of_random_documents():
    """One value is replaced by a mark, whose line can be found by a plain search."""
    rng, tried = random.Random(16), 0
    for _ in range(150):
        table = trees.table(rng) | {"list": [{"a": trees.table(rng, depth=1)}, {"a": "x"}]}
        parent, path = table, ()
        while isinstance(parent, dict | list) and parent:
            key = rng.choice(list(parent)) if isinstance(parent, dict) else len(parent) - 1
            holder, parent, path = parent, parent[key], (*path, key)
        holder[key] = "the mark"
        texts = [json.dumps(table, indent=1)]
        with suppress(Failure):  # Not every table can be written as TOML.
            texts.append(toml_writer.dumps(table))
        for text in texts:
            assert KeyLines(text).line(path) == text[: text.index("the mark")].count("\n") + 1, text
            tried += 1
    assert tried > 250


SUDOERS = 'files."/etc/sudoers.d/ops"'
RULE = 'contents = "%ops ALL=(ALL) ALL\\n"'


@pytest.mark.parametrize(
    ("setting", "warning"),
    [
        (f'users.a.ssh-authorized-keys = ["{KEY}", "# a comment"]', None),
        (f"users.a.ssh-authorized-keys = ['from=\"a b\",no-pty {KEY}']", None),
        (f'users.a.ssh-authorized-keys = ["{KEY}", "{KEY[:60]}"]', "keys[1] is cut short"),
        (f'default-user.ssh-authorized-keys.me = "{KEY.split()[1]}"', "keys.me has no key type"),
        (f'users.a.ssh-authorized-keys = ["ssh-rsa {KEY.split()[1]}"]', "another type"),
        ('users.a.ssh-authorized-keys = ["~/.ssh/id_ed25519.pub"]', "has no key type"),
        (f'files."/home/a/.ssh/authorized_keys".contents = "{KEY}\\nssh-rsa\\n"', "number 2"),
        (f'users.a.password-hash = "!{HASH}"', None),
        ('users.a.password-hash = "*"', None),
        ('users.a.sudo = "ALL=(ALL) NOPASSWD ALL"', "not a rule that sudo takes"),
        (f"{SUDOERS} = {{ {RULE} }}", None),
        (f'files."/etc/sudoers.d/ops.conf" = {{ {RULE} }}', "has a dot"),
        (f"{SUDOERS} = {{ {RULE}, mode = 0o666 }}", "others than root can write"),
        (f'{SUDOERS} = {{ {RULE}, user = "a" }}', "root does not own it"),
        (f'{SUDOERS}.contents = "# ops\\nops NOPASSWD: ALL"', "reject: number 2"),
        ('files."/a".contents = "-----BEGIN EC PRIVATE KEY-----canary"', None),
        ('files."/a" = { contents = "PRIVATE KEY-----canary", mode = 0o644 }', "a private key"),
        ('files."/etc/app/token".contents = "canary"', "the name of a secret"),
        ('files."/etc/app/token" = { contents = "canary", mode = 0o640 }', None),
        ('files."/s/tls.key".contents = "canary"\ndirectories."/s".mode = 0o700', None),
        ('files."/etc/pam.d/common-password".contents = "x"', None),
    ],
)
def test_warnings_of_lock_outs(check, setting, warning):
    report = check(given=f"[settings.provision]\n{setting}")
    assert report["valid"] and "canary" not in json.dumps(report)
    warnings = [each for each in report["warnings"] if "if the boot fails" not in each["message"]]
    found = [(each["line"], warning in each["message"]) for each in warnings]
    assert found == ([(2, True)] if warning else [])


def test_a_key_of_a_cloud_config_is_warned_of_at_its_line(check):
    text = f"#cloud-config\nssh_authorized_keys:\n  - {KEY}\n  - {KEY[:50]}\n"
    assert [each["line"] for each in check(given=text)["warnings"]] == [4]


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_ssh_keygens_keys_pass_whole_and_fail_when_cut(tmp_path, kind):
    size = ["-b", "1024"] if kind == "rsa" else []
    command = ["ssh-keygen", "-q", "-t", kind, *size, "-N", "", "-C", "", "-f", tmp_path / "key"]
    subprocess.run(command, check=True)
    line = (tmp_path / "key.pub").read_text().strip()
    assert key_fault(line) is None
    assert all(key_fault(line[:end]) for end in range(len(line)))


# visudo 1.9.13 gives the same verdicts.
SUDOERS_LINES = {
    "a ALL=(ALL:ALL) NOPASSWD: ALL": True,
    "%wheel, b\tALL = (root) NOPASSWD:SETENV: /bin/ls -l, !/bin/sh  # why": True,
    "a ALL=CWD=/tmp sudoedit /etc/x, \\\n /bin/true": True,
    "Cmnd_Alias TOOLS = /bin/ls\na ALL=TOOLS : other=ALL": True,
    'Defaults:a !requiretty\nDefaults env_keep += "A"\n\n#1000 ALL=ALL': True,
    "a ALL=(ALL) NOPASSWD ALL": False,
    "a ALL=(ALL NOPASSWD:ALL": False,
    "a ALL=(ALL) NOPASSWD:": False,
    "a ALL=(ALL) NOPASWD:ALL": False,
    "a ALL=(ALL) systemctl": False,
    "a ALL=(ALL) all": False,
    "ALL=(ALL) NOPASSWD:ALL": False,
    "a ALL": False,
}


@pytest.mark.parametrize(("text", "is_valid"), SUDOERS_LINES.items())
def test_sudoers_syntax(text, is_valid):
    assert sudoers.first_bad_line(f"# first\n{text}\n") == (None if is_valid else 2)


@pytest.mark.slow
def test_a_validator_of_an_older_draft_finds_a_mistake_in_a_toml_file():
    """As Taplo's does, it ignores all that stands beside a $ref."""
    validator = jsonschema.Draft7Validator(
        {k: v for k, v in json_schema().items() if k != "$schema"}
    )
    assert validator.is_valid({"settings": {"provision": {"users": {"a": {"shell": "/bin/sh"}}}}})
    assert not validator.is_valid(
        {"settings": {"provision": {"users": {"a": {"shel": "/bin/sh"}}}}}
    )


def test_every_key_of_the_schema_has_a_description():
    """Write it as a docstring under the field. A type's own phrase is no sentence."""
    keys = {
        f"{name}.{key}": declared.get("description", "")
        for name, table in json_schema()["$defs"].items()
        for key, declared in table.get("properties", {}).items()
    }
    assert len(keys) > 200
    assert [key for key, text in keys.items() if not text.endswith(".")] == []


@pytest.mark.parametrize(
    "text, start",
    [
        ('[settings.provision]\nusers.a.password-hash = "x"\n', "settings.provision.users.a"),
        ("#cloud-config\nzypper: {a: 1}\n", "zypper is not supported"),
    ],
)
def test_a_rule_for_new_settings_names_the_line_once(tmp_path, monkeypatch, text, start):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text(text)
    with pytest.raises(Failure) as refusal:
        check_files(["a"], fetch=False, strict=False, as_json=False)
    assert str(refusal.value).startswith(f"a, line 2: {start}")
