"""Commands and packages under --root. tests/system/test_commands.py runs them."""

import json
import os
import shutil

import msgspec
import pytest

from ebc_apply.commands import repositories
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.sections.fetch import Fetch
from ebc_core.sections.packages import Apt, Dnf
from ebc_core.settings.merge import merge
from support.node import REPOSITORY, USER_DATA

STATE = "/var/lib/early-boot-config"
SETTINGS = """[settings.provision]
script-folders = true
packages = {{ install = ["nginx=1.2"], upgrade = true }}
commands.b = {{ run = ["touch", "{trace}"], every-boot = true }}
commands.a.script = "touch {trace} # hunter2"
commands.z = {{ run = ["touch", "{trace}", "hunter2"], when = "early" }}
power = {{ mode = "reboot", condition = "test hunter2" }}
files."/etc/late" = {{ contents = "late", defer = true }}
files."/etc/theirs" = {{ user = "nginx", defer = true }}
files."/var/lib/cloud/scripts/per-boot/x" = {{ contents = "touch {trace}", mode = 0o755 }}
"""


def changes(done):
    return [" ".join(each.values()) for each in json.loads(done.stdout)["changes"]]


def test_under_a_root_all_is_listed_and_nothing_runs(node, tmp_path):
    node.write(USER_DATA, SETTINGS.format(trace=tmp_path / "ran"))
    node.ebc("--variant", "metal")
    assert changes(node.run("ebc-apply", "--format=json"))[0] == "listed run command z"
    assert not (node / "/etc/late").exists()
    node.ebc("status")
    assert changes(node.run("ebc-apply", "--phase", "commands", "--format=json")) == [
        "listed update package index",
        "listed upgrade all packages",
        "listed install package nginx=1.2",
        "create /etc",
        "create /etc/late",
        "listed create /etc/theirs, whose owner does not exist yet",
        "listed run script per-boot/x",
        "listed run command a",
        "listed run command b",
        "listed reboot now",
    ]
    assert (node / "/etc/late").read_text() == "late" and not (tmp_path / "ran").exists()
    status = node.ebc("status").stdout
    shown = node.ebc("show", "--explain", "--delivered").stdout
    assert "apply (early): ok" in status and "command a" in status
    assert "hunter2" not in status + shown and '"early"' in shown
    # An image that was prepared this way still runs them when it boots.
    assert {"early", "commands"} <= set(os.listdir(node / f"{STATE}/due"))


def test_a_failed_phase_holds_back_the_later_ones(node):
    node.write(USER_DATA, '[settings.provision]\nfiles."/a".user="x"\ncommands.a.run=["true"]')
    node.ebc("--variant", "metal")
    assert os.listdir(node / f"{STATE}/due") == ["commands"]
    node.run("ebc-apply", code=1)
    refusal = node.run("ebc-apply", "--phase", "commands", code=1)
    assert "files phase has not succeeded" in refusal.stderr and not refusal.stdout


def test_stored_records_open_and_keep_their_commands_from_running_again(node):
    shutil.copytree(REPOSITORY / "tests/stored/0.2.0/commands", node / STATE)
    phases = json.loads(node.ebc("status", "--format=json", code=1).stdout)["phases"]
    steps = [(step["outcome"], step["exit_code"]) for step in phases["commands"]["steps"]]
    assert steps == [("ok", None), ("cut off", None), ("failed", 42)]
    planned = node.run("ebc-apply", "--phase", "commands", "--dry-run", "--format=json")
    assert changes(planned) == ["run command e"]


@pytest.mark.parametrize(
    "provision, message",
    [
        ({"commands": {"a": {}}}, "commands.a: give either run or script"),
        ({"commands": {"a": {"run": ["x"], "script": ""}}}, "give either run or script"),
        ({"commands": {"a": {"run": []}}}, "must start with a program"),
        ({"commands": {"a": {"run": ["x", "\0"]}}}, r"run\[1\] must be text without a NUL"),
        ({"commands": {"a": {"script": "", "when": "late"}}}, "one of early, commands"),
        ({"commands": {"a": {"script": {"source": "ftp://x"}}}}, "script: ftp: URLs are not"),
        ({"packages": {"install": ["-oAPT::x=1"]}}, "does not start with -"),
        ({"packages": {"apt": {"sources": {"a": {"key": "x"}}}}}, "armoured PGP public key"),
        ({"packages": {"apt": {"http-proxy": 'http://x";'}}}, "without spaces or quotes"),
        ({"packages": {"dnf": {"repos": {"a": {"name": "x"}}}}}, "needs a baseurl"),
        ({"packages": {"dnf": {"repos": {"a": {"baseurl": "x\ngpgcheck=0"}}}}}, "one line"),
    ],
)
def test_mistakes_are_named(provision, message):
    with pytest.raises(Failure, match=message):
        parse({"provision": provision})


def test_a_later_layer_can_replace_a_program_with_a_script():
    layers = [{"run": ["x"], "when": "early"}, {"script": "y"}]
    merged = merge({"provision": {"commands": {"a": layer}}} for layer in layers)
    assert merged["provision"]["commands"]["a"] == {"script": "y", "when": "early"}


def test_repositories_and_mirrors(node, monkeypatch):
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(node.root))
    node.write("/etc/os-release", "VERSION_CODENAME=noble\n")
    lines = "deb [arch=amd64] {} noble-updates main\ndeb http://docker.test noble stable\n"
    stanzas = "Types: deb\nURIs: {}\nSuites: noble noble-updates\nComponents: main\n\n"
    stanzas += "Types: deb\nURIs: {}\nSuites: noble-security\nComponents: main\n"
    old = node.write("/etc/apt/sources.list", lines.format("http://a"))
    new = node.write("/etc/apt/sources.list.d/ubuntu.sources", stanzas.format("http://a", "ftp:b"))
    sources = {
        "a.list": {"source": "deb $MIRROR ${RELEASE}-backports $(ARCH)"},
        "b": {"source": "deb $SECURITY x y", "filename": "a"},
        "c": {"source": "ppa:git-core/ppa"},
    }
    apt = {"mirror": "http://m", "security-mirror": "http://s", "http-proxy": "http://u:p@x"}
    apt = msgspec.convert(apt | {"sources": sources}, Apt)
    assert repositories.write_apt(apt, Fetch()) == ["ppa:git-core/ppa"]
    assert old.read_text() == lines.format("http://m")
    assert new.read_text() == stanzas.format("http://m", "http://s")
    listed = (node / "/etc/apt/sources.list.d/a.list").read_text()
    assert listed == "deb http://m noble-backports $(ARCH)\n\ndeb http://s x y\n"
    assert (node / "/etc/apt/apt.conf.d/94early-boot-config").stat().st_mode & 0o777 == 0o600

    repositories.write_dnf(Dnf({"e": {"baseurl": ["http://a", "http://b"], "gpgcheck": False}}))
    written = (node / "/etc/yum.repos.d/e.repo").read_text()
    assert written == "[e]\nname=e\nbaseurl=http://a\n    http://b\ngpgcheck=0\n"
