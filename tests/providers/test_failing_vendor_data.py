"""Vendor data may fail at any step, and the owner's boot goes on without that part of it."""

import json
from types import SimpleNamespace

import pytest

from ebc_apply import run
from ebc_apply.commands import packages
from ebc_apply.steps import process, runner
from ebc_core.runtime.errors import Failure
from ebc_providers.framework.results import Facts, from_platform
from support import servers
from support.node import OVERRIDES
from support.seeds import write_files

OWNERS = "#cloud-config\nwrite_files: [{path: /etc/mine, content: mine}]\n"
GOOD = '"/etc/good".contents = "good"'


def users(user, vendor):
    vendors = {"V": vendor.encode()}
    found = from_platform({"U": user.encode()}, lambda: Facts({}, {}), lambda: vendors)
    return list(found.settings["provision"]["users"])


def gather(node, user, vendor):
    seed = {"meta-data": "instance-id: i-1", "user-data": user, "vendor-data": vendor}
    write_files(node, "/var/lib/cloud/seed/nocloud", seed)
    return node.ebc("--variant", "nocloud")


@pytest.mark.parametrize(
    "entry",
    [
        'files."/etc/bad".contents.source = "{url}/missing"',
        'files."/etc/bad" = {{ contents.source = "{url}/missing", defer = true }}',
        'files."/etc/bad" = {{ contents = "x", user = "nobody-has-this" }}',
        'files."/usr/share".contents = "a directory is here"',
        'links."/etc/bad" = {{ target = "/missing", hard = true }}',
        'timezone = "Europe/Atlantis"',
        'users.svc.groups = ["no-such-group"]',
    ],
)
@pytest.mark.slow
def test_an_entry_that_fails_costs_only_itself(node, serve, capfd, entry):
    node.write("/usr/share/zoneinfo/Europe/Oslo", "TZif")
    entry = entry.format(url=serve(servers.site({})).url)
    gather(node, OWNERS, f"[settings.provision]\nfiles.{GOOD}\n{entry}")
    run.run()
    run.run(only="commands")
    assert "of the vendor data" in capfd.readouterr().err
    assert [(node / f"/etc/{name}").read_text() for name in ("mine", "good")] == ["mine", "good"]
    assert not (node / "/etc/bad").exists()


def test_a_plan_leaves_out_the_same_entry(node):
    gather(node, OWNERS, 'settings.provision.files."/etc/bad".user = "nobody-has-this"')
    plan = node.ebc("--variant", "nocloud", "plan").stdout
    assert ("/etc/mine" in plan, "/etc/bad" in plan) == (True, False)


def test_the_owners_own_fault_still_fails(node, serve):
    url = serve(servers.site({})).url
    user = f'settings.provision.files."/etc/mine".contents.source = "{url}/missing"'
    gather(node, user, f"[settings.provision.files]\n{GOOD}")
    log = node.run("ebc-apply", code=1).stderr
    assert '"/etc/mine"' in log
    assert "vendor" not in log


def test_an_entry_that_clashes_with_another_providers_is_left_out(node):
    node.write(OVERRIDES, 'settings.provision.files."/etc/a".contents = "x"')
    vendor = f'[settings.provision]\nrequired-providers = ["x"]\nfiles.{GOOD}\n'
    gather(node, OWNERS, vendor + 'files."/etc/a/b".contents = "x"')
    assert set(node.settings()["provision"]["files"]) == {"/etc/a", "/etc/good", "/etc/mine"}


def test_vendor_data_that_cannot_be_read_is_skipped(node):
    (node / "/var/lib/cloud/seed/nocloud/vendor-data").mkdir(parents=True)
    write_files(node, "/var/lib/cloud/seed/nocloud", {"meta-data": "", "user-data": OWNERS})
    assert "skipping vendor data" in node.ebc("--variant", "nocloud").stderr
    assert list(node.settings()["provision"]["files"]) == ["/etc/mine"]


@pytest.mark.slow
def test_vendor_data_that_never_comes_does_not_use_up_the_timeout(node, serve):
    node.env["EARLY_BOOT_CONFIG_TIMEOUT"] = "3"
    busy = serve(servers.raw(b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"))
    log = gather(node, OWNERS, f"#include {busy.url}/x").stderr
    assert "skipping vendor data" in log
    assert "after 1 s" in log


@pytest.mark.parametrize(
    ("user", "vendor"),
    [
        (
            "#cloud-config\nusers: [ops]",
            "#cloud-config\nusers: [{name: support, sudo: 'ALL=(ALL) ALL'}]",
        ),
        ("#cloud-config\nusers: [ops]", "settings.provision.users.support.sudo = true"),
        ("settings.provision.users.ops = {}", "#cloud-config\nusers: [support]"),
        (
            "#cloud-config\nusers: [ops]\nchpasswd: {list: 'ops:a'}",
            "#cloud-config\nchpasswd: {list: 'root:b'}",
        ),
    ],
)
def test_the_owners_users_replace_the_vendors(user, vendor):
    assert users(user, vendor) == ["ops"]


def test_the_vendors_users_count_if_the_owner_lists_none():
    assert users(OWNERS, "#cloud-config\nusers: [support]") == ["support"]


@pytest.fixture
def programs(node, monkeypatch):
    """The commands phase as on a machine, but each program is only noted. One with `bad` fails."""
    started = []

    def note(title, arguments, *_):
        started.append(" ".join(arguments))
        has_bad_source = any((node / "/etc/apt/sources.list.d").glob("bad*.list"))
        return process.Result(int("bad" in arguments or has_bad_source), b"")

    monkeypatch.setattr(process, "run", note)
    monkeypatch.setattr(runner, "node", SimpleNamespace(is_live=lambda: True))
    monkeypatch.setattr(packages.tools, "find", lambda name: name if name == "apt-get" else None)
    return started


@pytest.mark.parametrize(
    "entry",
    [
        'commands.a.run = ["bad"]',
        "packages.install.bad = true",
        'packages.apt.sources.bad.source = "deb http://bad.test/ x main"',
        'files."/etc/apt/sources.list.d/bad.list".contents = "deb http://bad.test/ x main"',
    ],
)
@pytest.mark.slow
def test_the_owners_packages_and_commands_follow_the_vendors_failure(node, programs, entry):
    user = '[settings.provision]\npackages.install.nginx = true\ncommands.b.run = ["mine"]'
    gather(node, user, f"settings.provision.{entry}")
    node.run("ebc-apply")
    run.run(only="commands")
    assert any(each.endswith("install nginx") for each in programs)
    assert programs[-1] == "mine"
    report = json.loads((node / "/var/lib/early-boot-config/last-apply-commands.json").read_text())
    assert report["outcome"] == "ok"


def test_the_owners_failed_command_still_fails(node, programs):
    gather(
        node,
        'settings.provision.commands.a.run = ["bad"]',
        'settings.provision.commands.b.run = ["x"]',
    )
    with pytest.raises(Failure, match="command a failed"):
        run.run(only="commands")
