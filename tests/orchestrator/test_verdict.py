"""The verdict, the warnings that `status` keeps, and what it shows without root."""

import json
import os
import shutil

import pytest

from ebc_core import state
from support.credentials import KEY
from support.node import DEFAULTS, OK, USER_DATA, wait_for

SEED = "/var/lib/cloud/seed/nocloud"
EXPECTING = """[settings.provision]
expect-source = true
safe-mode = true
files."/etc/app.conf".contents = "image"
"""
BOTTLEROCKET = """[settings]
ntp.time-servers = ["a"]
network = { hosts = [], https-proxy = "a", no-proxy = [] }
kernel.lockdown = "none"
""" + "".join(
    f"{key}.a = 1\n"
    for key in (
        *("kubernetes", "updates", "host-containers", "bootstrap-containers", "aws", "ecs", "pki"),
        *("bootstrap-commands", "metrics", "container-registry", "container-runtime", "dns"),
        *("oci-defaults", "oci-hooks", "cloudformation", "autoscaling", "kubelet-device-plugins"),
    )
)


@pytest.fixture
def image(node):
    node.link_providers("10-local-defaults", "20-local-user-data", "35-nocloud-facts", "40-nocloud")
    return node


def seed(node, user_data, **others):
    for name, text in ({"meta-data": "instance-id: i-1", "user-data": user_data} | others).items():
        node.write(f"{SEED}/{name}", text)


def status(node):
    return json.loads(node.ebc("status", "--format=json", code=None).stdout)


def without_root(node, *flags):
    """Run `status` with the state folder closed to it, and with no capability to open it."""
    powerless = () if os.geteuid() else ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    (node / state.DIRECTORY).chmod(0)
    try:
        return node.run(*powerless, "early-boot-config", "status", *flags, code=None)
    finally:
        (node / state.DIRECTORY).chmod(0o700)


@pytest.mark.parametrize(
    ("user_data", "word"),
    [
        ("#cloud-config\nssh_pwauht: false", "ssh_pwauht"),
        ('settings.provison.timezone = "UTC"', "provison"),
        ('settings.provision.units."firewal.service".enabled = true', "firewal.service"),
        ("## template: jinja\n#!/bin/sh\necho {{ nonesuch }}", "nonesuch"),
    ],
)
def test_a_request_that_is_left_out_is_degraded(image, user_data, word):
    seed(image, user_data)
    booted = image.ebc("boot", "--log-level=error")
    assert "verdict: degraded" in booted.stdout.splitlines()[-1] and "warn" not in booted.stderr
    said = image.ebc("status").stdout
    assert said.startswith("degraded") and word in said and "not started" not in said
    image.ebc("status", "--strict", code=1)


def test_advice_and_the_settings_of_others_are_in_order(image):
    image.write(USER_DATA, BOTTLEROCKET)
    seed(image, "#cloud-config\nruncmd: [true]", **{"vendor-data": "#cloud-config\nchef: {a: 1}"})
    image.ebc("boot")
    assert image.ebc("status", "--strict").stdout.startswith("ok\n")
    assert [each["advice"] for each in status(image)["warnings"]] == [True, True]


def test_many_warnings_fit_a_screen_and_go_with_their_cause(node):
    site = node.shell_provider("50-site", "seq 40 | sed 's/^/warn: number /' >&2")
    node.ebc("boot")
    assert len(node.ebc("status").stdout.splitlines()) <= 24
    assert "50-site: number 40" in node.ebc("status", "--all").stdout
    site.write_text("#!/bin/sh\n")
    node.ebc("rerun")
    assert (status(node)["verdict"], status(node)["warnings"]) == ("ok", [])


def test_a_boot_without_a_source_asks_again_and_repeats_nothing(image):
    image.write(DEFAULTS, EXPECTING)
    for _ in range(2):
        image.ebc("boot")
        assert (status(image)["verdict"], status(image)["next_boot_gathers"]) == ("degraded", True)
        assert (image / "/etc/app.conf").read_text() == ("image", "edited")[_]
        image.write("/etc/app.conf", "edited")
    seed(image, f"#cloud-config\nruncmd: [\nssh_authorized_keys: [{KEY}]")
    assert "verdict: safe mode" in image.ebc("boot", code=1).stdout
    seed(image, OK)
    image.ebc("boot")
    assert (status(image)["verdict"], status(image)["next_boot_gathers"]) == ("ok", False)


@pytest.mark.parametrize("case", ["no user data", "an empty file", "in service"])
def test_other_machines_do_not_ask_again(image, case):
    if case == "in service":
        image.ebc("boot")
    elif case == "an empty file":
        image.write(USER_DATA, "")
    else:
        seed(image, "")
    image.write(DEFAULTS, EXPECTING)
    image.ebc("rerun" if case == "in service" else "boot")
    assert (status(image)["verdict"], status(image)["next_boot_gathers"]) == ("ok", False)


@pytest.mark.parametrize(
    ("script", "verdict", "code"),
    [("echo 'warn: CANARY' >&2", "degraded", 0), ("echo CANARY >&2; exit 1", "safe mode", 1)],
)
def test_without_root_the_verdict_is_the_same_and_nothing_is_private(image, script, verdict, code):
    image.write(DEFAULTS, "settings.provision.safe-mode = true")
    image.shell_provider("50-CANARY", script)
    image.ebc("boot", code=code)
    assert "CANARY" in image.ebc("status", code=code).stdout
    assert "CANARY" not in (image / state.PUBLIC).read_text()
    shutil.rmtree((image / state.PUBLIC).parent)  # As an earlier release left it.
    image.run("ebc-apply", "--installed")
    done = without_root(image, "--wait")
    assert done.stdout.startswith(verdict) and done.returncode == code, done.stderr
    assert (image / state.PUBLIC).stat().st_mode & 0o777 == 0o644


def test_without_root_a_boot_is_running_until_it_is_killed(node):
    begun = node / "begun"
    node.shell_provider("50-slow", f"touch {begun}; while [ -e {begun} ]; do sleep 0.05; done")
    with node.start("early-boot-config") as gather:
        wait_for(begun.exists)
        verdicts = [without_root(node).stdout.split(":")[0], status(node)["verdict"]]
        gather.kill()
        begun.unlink()
    verdicts += [without_root(node).stdout.split(":")[0], status(node)["verdict"]]
    assert verdicts == ["running", "running", "failed", "failed"]
