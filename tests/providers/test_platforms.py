"""Every platform with a metadata service is held to the same cases."""

import gzip
import importlib
import json
import threading

import pytest

from ebc_core import state
from ebc_core.runtime import conditions
from ebc_core.runtime.errors import Failure
from support.node import HI, OK, REPOSITORY
from support.platforms import PLATFORMS, URL
from support.servers import RESET, free_port

VARIANTS = REPOSITORY / "data-providers.d"
CUT_SHORT = (200, b"{", {"Content-Length": 99})


# Scaleway wants a source port below 1024.
@pytest.fixture(
    params=[pytest.param(x, marks=[pytest.mark.as_root] * (x == "scaleway")) for x in PLATFORMS]
)
def platform(request, node, monkeypatch):
    """The node is a machine of this platform."""
    node.dmi(**PLATFORMS[request.param].dmi)
    node.env["AWS_EC2_METADATA_DISABLED"] = ""
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    return PLATFORMS[request.param]


@pytest.fixture
def source(platform):
    return importlib.import_module(f"ebc_providers.sources.{platform.module or platform.variant}")


@pytest.fixture
def use(serve, monkeypatch):
    def start(handler):
        monkeypatch.setenv(URL, (server := serve(handler)).url)
        return server

    return start


def expected(platform, user_data):
    vendor = {"motd": "vendor", "from-vendor": True} if platform.has_vendor_data else {}
    return vendor | user_data


def facts(platform):
    return {"platform": {"name": platform.variant, **platform.facts}}


def boot_and_check(node, serve, platform, variant):
    proxy, server = serve(lambda _: (500, "")), serve(platform.service(OK))
    env = {URL: server.url, "http_proxy": proxy.url, "EARLY_BOOT_CONFIG_LOG_LEVEL": "trace"}
    done = node.ebc("--variant", variant, env=env)
    settings = node.settings()
    settings.pop("aws", None)
    assert settings == facts(platform) | expected(platform, HI)
    warnings = [line for line in done.stderr.splitlines() if "warn: " in line]
    assert [line for line in warnings if "default-user.enabled = true" not in line] == []
    assert "CANARY" not in done.stderr
    assert proxy.requests == []


def test_generic_boots_with_the_facts_and_the_user_data(node, serve, platform):
    boot_and_check(node, serve, platform, "generic")


@pytest.mark.slow
def test_so_does_the_platforms_own_variant(node, serve, platform):
    boot_and_check(node, serve, platform, platform.variant)


@pytest.mark.slow
def test_with_the_cloud_package_and_no_user_data_the_owner_can_log_in(node, serve, platform):
    drop_in = REPOSITORY / "packaging/user-data.d/10-cloud.toml"
    node.write(f"/usr/lib/early-boot-config/user-data.d/{drop_in.name}", drop_in.read_text())
    node.write("/etc/os-release", "ID=debian\n")
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\n")
    node.ebc("--variant", platform.variant, env={URL: serve(platform.service(None)).url})
    node.run("ebc-apply")
    expected = {"debian": platform.facts.get("ssh-keys", [])} | platform.facts.get("users", {})
    files = (node / "/home").glob("*/.ssh/authorized_keys")
    installed = {file.parents[1].name: file.read_text().splitlines() for file in files}
    assert installed == {name: keys for name, keys in expected.items() if keys}
    assert platform.facts["hostname"].startswith((node / "/etc/hostname").read_text().strip())


def test_without_user_data_there_are_still_facts(platform, source, use):
    use(platform.service(None))
    found = source.user_data()
    assert (found.settings if found else {}) == expected(platform, {})
    assert source.facts().settings == facts(platform)


def test_broken_user_data_fails_and_does_not_cost_the_facts(platform, source, use):
    use(platform.service(b"settings = \xff CANARY"))
    with pytest.raises(Failure, match="user data") as failure:
        source.user_data()
    assert "CANARY" not in str(failure.value)
    assert source.facts().settings == facts(platform)


@pytest.mark.slow
def test_a_late_service_is_waited_for(platform, source, serve, monkeypatch):
    port = free_port()
    monkeypatch.setenv(URL, f"http://127.0.0.1:{port}/")
    service = platform.service(gzip.compress(OK), first=[RESET])
    (later := threading.Timer(0.05, serve, [service, ("127.0.0.1", port)])).start()
    assert source.user_data().settings == expected(platform, HI)
    later.join()


@pytest.mark.parametrize("reply", [(503, ""), CUT_SHORT], ids=["busy", "cut-short"])
@pytest.mark.slow
def test_a_passing_fault_in_any_reply_changes_nothing(platform, source, use, monkeypatch, reply):
    monkeypatch.setattr("ebc_core.runtime.retry.POLL", 0.001)
    service, failed = platform.service(OK), set()

    def fail_once(request):
        if request.path in failed:
            return service(request)
        failed.add(request.path)
        return reply

    use(fail_once)
    assert source.user_data().settings == expected(platform, HI)
    failed.clear()
    assert source.facts().settings == facts(platform)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((500, ""), "gave up on .*HTTP 500"),
        (CUT_SHORT, "gave up on .*cut short"),
        ((403, "CANARY"), "gave HTTP 403"),
        ((302, "", {"Location": "/"}), "gave HTTP 302"),
    ],
    ids=["failing", "cut-short", "refusing", "redirecting"],
)
@pytest.mark.slow
def test_a_broken_service_is_never_taken_for_an_absent_one(
    source, use, monkeypatch, reply, message
):
    use(lambda _: reply)
    monkeypatch.setenv("EARLY_BOOT_CONFIG_TIMEOUT", "0.1")
    for provider in (source.facts, source.user_data):
        with pytest.raises(Failure) as failure:
            provider()
        # On a loaded machine, the time may run out before the first reply.
        assert failure.match(f"{message}|gave up on .*(no reply|timed out)")
        assert "CANARY" not in str(failure.value)


# LXD's address is a socket inside the root.
@pytest.mark.parametrize("platform", sorted(set(PLATFORMS) - {"lxd"}), indirect=True)
def test_no_default_address_is_contacted_under_a_root(platform, source, monkeypatch, capfd):
    monkeypatch.delattr("socket.socket")
    assert (source.facts(), source.user_data()) == (None, None)
    assert "under --root" in capfd.readouterr().err


def test_nothing_is_asked_while_offline(platform, source, use, monkeypatch):
    server = use(platform.service(OK))
    monkeypatch.setenv("EARLY_BOOT_CONFIG_OFFLINE", "1")
    assert (source.facts(), source.user_data(), server.requests) == (None, None, [])


def test_only_the_platforms_own_providers_start(platform):
    def started(variant):
        links = (VARIANTS / variant).iterdir()
        lines = {link.name: conditions.read(link).conditions for link in links}
        return {name for name in lines if not conditions.reason_to_skip(lines[name])}

    own = started(platform.variant) - started("metal")
    assert {name[:2] for name in own} >= {"35", "40"}
    assert started("generic") - started("metal") == own


def test_on_another_platform_nothing_is_asked(node, serve):
    node.dmi(sys_vendor="QEMU", product_name="Standard PC")
    server = serve(lambda _: (500, ""))
    env = {URL: server.url, "AWS_EC2_METADATA_DISABLED": ""}
    assert json.loads(node.ebc("--variant", "generic", "show", env=env).stdout) == {}
    for command in ("hetzner-facts-provider", "azure-check-in", "scaleway-check-in"):
        assert "DMI does not show" in node.run(command, env=env).stderr
    assert server.requests == []


@pytest.mark.slow
def test_a_forked_provider_gives_what_an_executed_one_does(node, serve, platform, tmp_path):
    (wrappers := tmp_path / "wrappers").mkdir()
    for link in (VARIANTS / platform.variant).iterdir():
        if link.name[:2] in ("30", "35", "40"):
            (wrappers / link.name).write_text(f"#!/bin/sh\nexec {link.resolve()}\n")
            (wrappers / link.name).chmod(0o755)
    env, layers = {URL: serve(platform.service(OK)).url}, []
    for choice in (("--variant", platform.variant), ("--providers-dir", wrappers)):
        node.ebc(*choice, env=env)
        layers.append(json.loads((node / state.DELIVERY).read_text())["layers"])
    assert layers[0] == layers[1] and len(layers[0]) >= 2
