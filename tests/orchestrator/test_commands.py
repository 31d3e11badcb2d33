import json
import tomllib

import pytest

from ebc_core.schema.passed_on import near_misses
from support.node import DEFAULTS, MARKER, OK, OVERRIDES, SETTINGS, USER_DATA
from support.servers import site

METAL = ("--variant", "metal")


def test_show_prints_and_writes_nothing(node):
    node.write(USER_DATA, '[settings.a]\n"b.c" = "\\u0001é"\nd = 1')
    before = sorted(node.root.rglob("*"))
    expected = {"a": {"b.c": "\x01é", "d": 1}}
    assert json.loads(node.ebc(*METAL, "show").stdout) == expected
    assert (
        tomllib.loads(node.ebc("show", *METAL, "--format", "toml").stdout)["settings"] == expected
    )
    for key in ("a.b.c", 'settings.a."b.c"'):
        assert json.loads(node.ebc(*METAL, "show", key).stdout) == "\x01é"
    assert "settings.a.x is not set" in node.ebc(*METAL, "show", "a.x", code=1).stderr
    assert sorted(node.root.rglob("*")) == before


def test_toml_that_would_differ_is_refused(node):
    node.shell_provider("10-a", """echo '{"json": {"a": [null]}, "desc": ""}'""")
    assert "--format json" in node.ebc("show", "--format", "toml", code=1).stderr


def test_explain_names_winner_and_losers_also_after_delivery(node):
    node.write(DEFAULTS, 'settings.motd="a"')
    node.write(OVERRIDES, 'settings.motd="b"')
    node.ebc(*METAL)
    node.write(OVERRIDES, 'settings.motd="later"')
    assert json.loads(node.ebc("show", "--explain", "--delivered", "--format", "json").stdout) == [
        {
            "key": "motd",
            "provider": "99-local-overrides",
            "value": "b",
            "overrides": [{"provider": "10-local-defaults", "value": "a"}],
        }
    ]
    node.write(SETTINGS, '{"motd": "edited"}')
    assert "origins are unknown" in node.ebc("show", "--explain", "--delivered").stderr


def test_explain_hides_secrets_unless_asked(node):
    secrets = """[settings]
    kubernetes.bootstrap-token = "CANARY"
    registry.logins = [{user = "me", password = "CANARY"}]
    host-containers.admin.user-data = "CANARY"
    network.https-proxy = "http://me:CANARY@proxy.test"
    network.http-proxy = "http://me:p@CANARY@proxy.test"
    updates.mirror = "https://CANARY@updates.test"
    updates.url = "https://updates.test/a?sig=CANARY"
    provision.files."/etc/a".contents = "CANARY"
    """
    node.write(DEFAULTS, secrets)
    node.write(USER_DATA, secrets)
    hidden = node.ebc(*METAL, "show", "--explain").stdout
    assert "CANARY" not in hidden
    assert "https://updates.test/a" in hidden
    assert node.ebc(*METAL, "show", "--explain", "--reveal").stdout.count("CANARY") == 16


def test_check_reports_sizes(node):
    path = node.write("/big.toml", (OK + b"\n#").ljust(16_385, b"x"))
    (size,) = json.loads(node.ebc("check", path, "--format", "json").stdout)["files"]
    assert size["bytes"] == 16_385 > size["gzipped"]
    assert [p["fit"] for p in size["platforms"]] == ["fits only gzipped", "fits", "fits"]


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ('[settings.kernel.sysctl]\nvm.swappiness="1"', 0, '"vm.swappiness" = ...'),
        ('[settings.kubernetes.node-labels]\nacme.test="a"', 0, '"acme.test" = ...'),
        ("[settings.provison]", 0, "did you mean provision?"),
        ("[settings]\nmotd=hi", 1, "stdin: TOML error at line 2"),
        ("settings.motd=1", 1, "settings.motd must be a string, not an integer"),
        ('settings.kernel.sysctl.a="1\\nb=2"', 1, "sysctl.a must be one line"),
        ('settings.kernel.modules."a\\nb"={}', 1, "must be a module name"),
    ],
)
def test_check_findings(node, text, code, message):
    assert message in node.ebc("check", "-", stdin=text, code=code).stderr


def test_check_layers_its_files_in_order(node):
    wrong, right = node.write("/a", "settings.motd=1"), node.write("/b", OK)
    assert "Valid. Sets motd." in node.ebc("check", wrong, right).stdout
    node.ebc("check", right, wrong, code=1)
    assert "no such file" in node.ebc("check", node / "c", code=1).stderr


def test_check_separates_what_is_acted_on_from_what_is_passed_on(node):
    path = node.write("/a", '[settings]\ntimezone = "UTC"\nnetwork.hostnme = "a"')
    assert node.ebc("check", path).stdout.splitlines()[-2:] == [
        "Valid. Sets nothing that is acted on.",
        "Passed on, but not acted on: network.hostnme, timezone.",
    ]
    found = json.loads(node.ebc("check", path, "-", "--format=json", stdin=OK.decode()).stdout)
    assert (found["settings"], found["acted_on"], found["passed_on"]) == (
        ["motd", "network", "timezone"],
        ["motd"],
        ["network.hostnme", "timezone"],
    )


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("mtod", "motd"),
        ("network.hostnme", "hostname"),
        ("kernel.sysctls", "sysctl"),
        ("kernel.modules.a.auto_load", "autoload"),
        ("hostname", "settings.network.hostname"),
        ("kernel.motd", "settings.motd"),
        ("user", "settings.provision.users"),
        *((key, None) for key in ("kubernetes", "ntp", "network.hosts", "kernel.lockdown")),
    ],
)
def test_a_near_miss_gets_its_hint_at_any_level(key, meant):
    hint = f"settings.{key} is passed on, but not acted on; did you mean {meant}?"
    assert near_misses(tomllib.loads(f"{key} = 1")) == ([hint] if meant else [])


def test_check_fetch_names_every_url_that_fails(node, serve):
    url = serve(site({"/good": "x"})).url
    text = f"""[settings.provision]
    files."/a".contents.source = "{url}/good"
    """
    node.ebc("check", "--fetch", "-", stdin=text)
    text += f"""files."/b".append = [{{ source = "{url}/gone?sig=CANARY" }}]
    files."/c".contents = {{ source = "{url}/good", hash = "sha256-{"0" * 64}" }}
    fetch.ca-certificates = [{{ source = "{url}/ca" }}]
    """
    node.ebc("check", "-", stdin=text)
    error = node.ebc("check", "--fetch", "-", stdin=text, code=1).stderr
    for part in ("3 of 4 URLs", '"/b".append[0]', "404", "does not match", "ca-certificates[0]"):
        assert part in error
    assert "CANARY" not in error


def test_host_settings_that_cannot_be_taken_to_the_letter(node):
    text = f"""[settings]
    network.hostname = "{"a" * 40}.{"b" * 40}"
    kernel.modules = {{ sctp = {{ autoload = true, allowed = false }}, tun.autoload = true }}
    """
    warnings = node.run("ebc-apply", "-", stdin=text).stderr
    assert "limit of 64" in warnings and "sctp is not allowed" in warnings
    assert (node / "/etc/hostname").read_text() == "a" * 40 + "\n"
    assert (node / "/etc/modules-load.d/early-boot-config.conf").read_text() == "tun\n"
    assert "blacklist sctp" in (node / "/etc/modprobe.d/early-boot-config.conf").read_text()


def test_reset_makes_a_first_boot(node):
    node.write(USER_DATA, OK)
    node.ebc(*METAL)
    node.write("/etc/kubernetes/pki/ca.key", "")
    node.write(SETTINGS, '{"cluster": {"pki-dir": ["damaged"]}}')
    assert "/etc/kubernetes/pki is left" in node.ebc("reset").stderr
    assert [each.name for each in (node / SETTINGS).parent.iterdir()] == ["instance.json"]
    assert not (node / MARKER).exists()
    assert (node / USER_DATA).exists()


@pytest.mark.parametrize(
    "arguments",
    [["--variant", "mars"], [*METAL, "--providers-dir", "."], ["--timeout", "nan"], ["--root", ""]],
)
def test_bad_usage(node, arguments):
    assert node.ebc(*arguments, "providers", code=2).stdout == ""
