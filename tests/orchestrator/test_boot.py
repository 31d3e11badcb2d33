import base64
import json
import re
from pathlib import Path

import pytest

from support.node import (
    DEFAULTS,
    HI,
    MARKER,
    OK,
    OVERRIDES,
    REPOSITORY,
    SETTINGS,
    USER_DATA,
    wait_for,
)
from support.servers import imds, raw
from support.vmware import guestinfo, ovf


def prints(settings):
    return f"printf %s '{json.dumps({'json': settings, 'desc': 'a script'})}'"


def is_gone(pid_file):
    try:
        return ") Z " in Path(f"/proc/{int(pid_file.read_text())}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def ladder(rank):
    """A layer that sets its own key, and those of all the layers above it."""
    return "[settings.won]\n" + "".join(f"{key}={rank}\n" for key in range(rank, 6))


@pytest.mark.parametrize("flag", ["--variant", "--providers-dir"])
@pytest.mark.parametrize(
    ("variant", "winners"),
    [("metal", [1, 2, 2, 2, 5]), ("aws", [1, 2, 2, 4, 5]), ("vmware", [1, 2, 3, 4, 5])],
)
def test_each_variant_merges_its_sources_in_order(node, serve, flag, variant, winners):
    for path, rank in ((DEFAULTS, 1), (USER_DATA, 2), (OVERRIDES, 5)):
        node.write(path, ladder(rank))
    encoded = base64.b64encode(ladder(3).encode()).decode()
    node.write("/media/cdrom/ovf-env.xml", ovf([("user-data", encoded)]))
    guestinfo(node, {"guestinfo.userdata": ladder(4)})
    node.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = serve(imds(ladder(4))).url
    node.ebc(flag, variant if flag == "--variant" else REPOSITORY / "data-providers.d" / variant)
    assert list(node.settings()["won"].values()) == winners
    assert ("aws" in node.settings()) == (variant == "aws")
    assert (node / MARKER).read_bytes() == b""
    assert {p.stat().st_mode & 0o777 for p in (node / SETTINGS).parent.iterdir()} == {0o600}


def test_folders_replace_mask_and_skip_leftovers(node):
    node.shell_provider("10-a", prints({"a": "share"}), "/usr/share")
    node.shell_provider("10-a", prints({"a": "libexec"}), "/usr/libexec")
    node.shell_provider("20-masked", "exit 1", "/usr/share")
    folder = node.shell_provider("9-last", prints({"order": 9})).parent
    node.write("/opt/tool", f"#!/bin/sh\n{prints({'order': 30, 'link': True})}", 0o755)
    (folder / "30-absolute").symlink_to("/opt/tool")
    (folder / "20-masked").symlink_to("/dev/null")
    for name in ("10-a~", "10-a.rpmnew", ".hidden"):
        node.shell_provider(name, "exit 1")
    node.ebc()
    assert node.settings() == {"a": "libexec", "order": 9, "link": True}
    listed = json.loads(node.ebc("providers", "--format", "json").stdout)
    assert [p["name"] for p in listed] == ["10-a", "20-masked", "30-absolute", "9-last"]
    assert "/usr/libexec/" in listed[0]["path"]
    assert "(masked)" in node.ebc("providers").stdout


def test_an_images_own_providers_run_from_this_installation(node, tmp_path):
    name = "local-file-user-data-provider"
    text = (REPOSITORY / "providers/bin" / name).read_text().replace("env python3", "no-python")
    node.write(f"/usr/libexec/early-boot-config/bin/{name}", text, 0o755)
    folder = node.shell_provider("10-site", prints({"site": 1})).parent
    (folder / "20-ours").symlink_to(f"../../../../../usr/libexec/early-boot-config/bin/{name}")
    node.write(USER_DATA, OK)
    assert json.loads(node.ebc("show").stdout) == HI | {"site": 1}
    (folder / "30-not-in-the-image").symlink_to("/bin/true")
    assert "does not exist" in node.ebc("show", code=1).stderr


def test_a_provider_whose_conditions_do_not_hold_is_not_started(node):
    node.dmi(sys_vendor="Acme")
    node.shell_provider(
        "10-acme", f"# ebc-when: env A\n# ebc-when: dmi sys_vendor=Ac*\n{prints(HI)}"
    )
    node.shell_provider("20-other", "# ebc-when: dmi sys_vendor=Other*\nexit 1")
    node.ebc()
    assert node.settings() == HI
    reason = "not started: DMI does not show sys_vendor=Other*"
    status = node.ebc("status", "--all", code=1).stdout  # The motd has not been applied.
    assert re.search(rf"20-other +no data .*{re.escape(reason)}", status)
    assert [reason in line for line in node.ebc("providers").stdout.splitlines()] == [False, True]
    malformed = node.shell_provider("30-typo", "# ebc-when: dmi Acme")
    for command in ([], ["providers"]):
        assert f"{malformed}, line 2: a dmi condition" in node.ebc(*command, code=1).stderr


def test_generic_starts_no_provider_on_a_machine_that_is_no_platform(node):
    listed = json.loads(node.ebc("--variant", "generic", "providers", "--format", "json").stdout)
    assert len(listed) > 8
    assert [each["name"] for each in listed if not each["skipped"]] == []


def test_a_provider_that_exits_75_is_started_again_until_the_timeout(node):
    tries = node / "tries"
    not_yet = f"echo >>{tries}; [ $(wc -l <{tries}) = 3 ] || {{ echo cold >&2; echo x; exit 75; }}"
    node.shell_provider("10-a", f"{not_yet}\n{prints(HI)}")
    assert node.ebc().stderr.count("cold") == 1
    assert node.settings() == HI
    assert "still not ready (exit 75): cold" in node.ebc("--timeout", "0.3", code=1).stderr


def test_a_required_provider_must_give_data(node):
    node.write(DEFAULTS, 'settings.provision.required-providers = ["20-local-user-data"]')
    assert "20-local-user-data gave no data" in node.ebc("--variant", "metal", code=1).stderr
    assert not (node / MARKER).exists()
    node.write(USER_DATA, OK)
    node.ebc("--variant", "metal")
    assert (node / MARKER).exists()


def test_no_providers_and_dangling_links_are_errors(node):
    assert "no providers" in node.ebc(code=1).stderr
    (node.shell_provider("10-a", "").parent / "20-b").symlink_to("gone")
    for command in ([], ["providers"]):
        assert "does not exist" in node.ebc(*command, code=1).stderr


def test_providers_run_at_once_and_their_stderr_is_live(node):
    go = node / "go"
    for name in ("10-a", "20-b"):
        node.shell_provider(name, f"echo up >&2; until [ -e {go} ]; do sleep 0.02; done")
    with node.start("early-boot-config") as process:
        lines = {process.stderr.readline(), process.stderr.readline()}
        go.touch()
        process.communicate()
    assert (lines, process.returncode) == ({"[10-a] up\n", "[20-b] up\n"}, 0)


def test_every_failure_is_named_and_nothing_is_delivered(node, serve):
    node.write(SETTINGS, "{}")
    (node / "run").mkdir()
    api = serve(lambda _: (204, ""), str(node / "run/api.sock"))
    node.shell_provider("00-fine", prints(HI))
    failures = {
        "stderr": ("echo 'disk on fire' >&2; exit 3", "exit 3: disk on fire"),
        "bottlerocket": ("echo 'Unable to read input'; exit 1", "exit 1: Unable to read input"),
        "half-done": (prints({"a": "CANARY"}) + "; exit 1", "exit 1"),
        "signal": ("kill -9 $$", "killed by signal 9"),
        "text": ("echo CANARY", "its output is not JSON"),
        "string": (prints("CANARY"), 'its output has no "json" object'),
        "nan": (prints({"a": float("nan")}), "settings.a is nan"),
        "flood": ("exec yes CANARY", "stopped: it printed over the limit of 64 MiB"),
        "log-flood": ("exec cat /dev/zero | tr '\\0' x >&2", "stopped: it logged over the limit"),
        "child": (f"sleep 99 & echo $! >{node / 'pid'}", "stopped: it exited, but left a child"),
    }
    for name, (script, _) in failures.items():
        node.shell_provider(name, script)
    error = node.ebc(code=1).stderr
    status = node.ebc("status", "--all", code=1).stdout
    for name, (_, message) in failures.items():
        assert f"{name}: {message}" in error
        assert message in status
    assert "CANARY" not in error + status
    assert (node.settings(), api.requests, (node / MARKER).exists()) == ({}, [], False)
    wait_for(lambda: is_gone(node / "pid"))


@pytest.mark.parametrize("close", ["", "exec >&- 2>&-;"])
@pytest.mark.slow
def test_a_hanging_provider_is_stopped_with_its_group(node, close):
    node.shell_provider("10-a", f"{close} trap '' TERM; sleep 99 & echo $! >{node / 'pid'}; wait")
    assert "10-a: stopped: it timed out" in node.ebc("--timeout", "0.2", code=1).stderr
    wait_for(lambda: is_gone(node / "pid"))


def test_terminating_the_run_stops_its_providers(node):
    node.shell_provider("10-a", f"echo $$ >{node / 'pid'}; echo up >&2; exec sleep 99")
    with node.start("early-boot-config") as process:
        process.stderr.readline()
        process.terminate()
        assert "interrupted" in process.communicate()[1]
    wait_for(lambda: is_gone(node / "pid"))
    assert "interrupted" in node.ebc("status", code=1).stdout


def test_two_runs_take_turns(node):
    node.shell_provider("10-a", f"mkdir {node / 'busy'} && sleep 0.3 && rmdir {node / 'busy'}")
    with node.start("early-boot-config") as other:
        node.ebc()
        assert other.wait() == 0


def test_invalid_settings_name_their_provider(node):
    node.shell_provider("10-a", prints({"network": {"hostname": "CANARY\nb"}}))
    node.shell_provider("20-b", prints({"network": {"other": 1}}))
    error = node.ebc(code=1).stderr
    assert "error: 10-a: settings.network.hostname must be a host name" in error
    assert "CANARY" not in error
    assert not (node / SETTINGS).exists()


def test_the_api_gets_each_layer_in_order(node, serve):
    api = serve(lambda _: (204, ""), str(node / "s"))
    node.shell_provider("10-a", prints({"a": 1, "provision": {}}))
    node.shell_provider("20-bottlerocket-no-data", "echo")
    node.shell_provider("30-ours-only", prints({"provision": {}}))
    node.shell_provider("40-b", prints({"a": 2}))
    node.ebc("--socket-path", node / "s")
    assert [json.loads(request.body) for request in api.requests] == [{"a": 1}, {"a": 2}]
    assert {(r.command, r.path, r.headers["Content-Type"]) for r in api.requests} == {
        ("PATCH", "/settings?tx=bottlerocket-launch", "application/json")
    }
    assert node.settings() == {"a": 2, "provision": {}}


@pytest.mark.parametrize("status", [400, 500])
def test_an_api_refusal_stops_the_run(node, serve, status):
    api = serve(lambda _: (status, 'bad field ntp: "CANARY"'), str(node / "s"))
    node.write(USER_DATA, 'settings.ntp.a="CANARY"')
    node.write(OVERRIDES, OK)
    error = node.ebc("--variant", "metal", "--socket-path", node / "s", code=1).stderr
    assert f"20-local-user-data ({USER_DATA}) with HTTP {status}: bad field ntp" in error
    assert "CANARY" not in error
    assert len(api.requests) == 1
    assert not (node / MARKER).exists() and not (node / SETTINGS).exists()


def test_the_api_is_told_whether_a_module_is_allowed(node, serve):
    api = serve(lambda _: (204, ""), str(node / "s"))
    long_name = {"network": {"hostname": f"{'a' * 40}.{'b' * 40}"}}
    node.shell_provider("10-a", prints({"kernel": {"modules": {"a": {"allowed": False}}}}))
    modules = {name: {"autoload": True} for name in "ab"}
    node.shell_provider("20-b", prints({"kernel": {"modules": modules}} | long_name))
    node.ebc("--socket-path", node / "s")
    sent = {"a": {"autoload": True, "allowed": False}, "b": {"autoload": True, "allowed": True}}
    assert json.loads(api.requests[1].body) == {"kernel": {"modules": sent}} | long_name


@pytest.mark.parametrize(("trickle", "reason"), [(b"", "cut short"), (b"x", "timed out")])
def test_half_a_reply_from_the_api_is_no_success(node, serve, trickle, reason):
    serve(raw(b"HTTP/1.1 204 OK\r\nContent-Ty", then_trickle=trickle), str(node / "s"))
    node.shell_provider("10-a", prints(HI))
    assert reason in node.ebc("--socket-path", node / "s", "--timeout=0.5", code=1).stderr
    assert not (node / MARKER).exists()


def test_a_missing_api_is_an_error(node):
    error = node.ebc("--variant", "metal", "--socket-path", node / "s", code=0).stderr
    assert "no provider had data" in error
    node.write(USER_DATA, OK)
    assert (
        "cannot send" in node.ebc("--variant", "metal", "--socket-path", node / "s", code=1).stderr
    )
