"""`plan`, on scratch images. The system tests compare it with a boot that makes accounts."""

import json
import os

import pytest

from ebc_cli import masking
from ebc_core import state
from support.credentials import HASH, KEY
from support.node import OVERRIDES, USER_DATA
from support.plans import assert_boot_matches, plan_as_json
from support.snapshot import snapshot

DROP_IN = "/etc/early-boot-config/user-data.d/10-image.toml"
FILES = """[settings]
motd = "from the user data"
kernel.sysctl."vm.swappiness" = "1"
[settings.provision]
files."/etc/app/app.conf" = { contents = "a\\nB\\nc\\n", mode = 0o644 }
files."/etc/closed".mode = 0o600
files."/etc/log".append = ["two\\n"]
files."/etc/same".contents = "same"
files."/etc/late" = { contents = "late\\n", defer = true }
files."/etc/withdrawn" = false
directories."/srv/cache".overwrite = true
links."/etc/soft".target = "app/app.conf"
links."/etc/hard" = { target = "/etc/same", hard = true }
units."app.service" = { enabled = true, contents = "[Install]\\nWantedBy=multi-user.target\\n" }
units."old.service".mask = true
files."/etc/gone".should-exist = false
network.ethernets.eth0.dhcp4 = true
"""
MACHINE = f"""[settings.provision]
users.core = {{ uid = 1500, extra-groups = ["wheel"], password-hash = "{HASH}" }}
users.typo.ssh-authorized-keys = ["{KEY[:40]}"]
files."/etc/id".contents = "{{platform.region}} {{platform.tags.role}}"
files."/etc/id".template = true
files."/etc/id".defer = true
files."/etc/app.env" = {{ contents = "NAME=app\\nDB_PASSWORD=canary\\n", user = "core" }}
files."/etc/closed" = {{ contents = "canary", mode = 0o600 }}
filesystems."/dev/vdb" = {{ format = "xfs", wipe-filesystem = true }}
packages.install = ["nginx"]
commands.join.run = ["kubeadm", "canary"]
commands.first = {{ script = "echo canary", when = "early" }}
"""


def plan(node, *arguments, variant="metal", **options):
    return node.ebc("--variant", variant, "plan", *arguments, **options)


def test_the_changes_are_those_that_the_boot_then_makes(node):
    node.write(DROP_IN, 'settings.provision.files."/etc/withdrawn".contents = "x"')
    node.write(OVERRIDES, 'settings.motd = "from the image"')
    for name, text in {"app/app.conf": "a\nb\nc\n", "closed": "", "log": "one\n"}.items():
        node.write(f"/etc/{name}", text)
    node.write("/etc/same", "same")
    node.write("/etc/gone", "")
    node.write("/usr/lib/systemd/system/systemd-networkd.service", "[Install]\nWantedBy=a.target\n")
    node.write("/srv/cache/old", "")
    untouched = snapshot(node.root, skip=())
    found = plan_as_json(node, FILES)
    assert snapshot(node.root, skip=()) == untouched
    paths = {entry["what"]: entry for entry in found["sections"]["paths"]}
    assert paths["/etc/app/app.conf"]["lines"] == ["@@ line 1", " a", "-b", "+B", " c"]
    assert paths["/etc/closed"]["detail"] == "file 0600 root:root (was file 0644 root:root)"
    assert paths["/etc/motd"]["lines"] == ["+from the image"]
    assert [" ".join(entry.values()) for entry in found["sections"]["units"]] == [
        "write app.service",
        "enable app.service",
        "mask old.service",
        "enable systemd-networkd.service",
    ]
    assert_boot_matches(node, FILES, found)
    assert "No changes." in plan(node, "--exit-code").stdout
    node.write(USER_DATA, FILES.replace("nB", "nC"))
    assert "NOBODY CAN LOG IN" in plan(node, "--exit-code", code=3).stdout


def test_accounts_commands_secrets_and_the_verdict(node):
    node.write(DROP_IN, "settings.provision.default-user = { enabled = true, name = 'admin' }")
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\nwheel:x:10:\n")
    node.write("/etc/sudoers", "%wheel ALL=(ALL) ALL\n")
    done = plan(node, "-", variant="aws", stdin=MACHINE)
    shown = " ".join(done.stdout.split())
    for expected in (
        "create user core uid 1500, groups core wheel, home /home/core",
        "/etc/app.env file 0644 core:root +NAME=app +DB_PASSWORD=<hidden>",
        "Deferred paths: create /etc/id file 0644 root:root +example-region example-tag",
        "Early commands: run command first <a script of 1 line, hidden>",
        "Disks: format /dev/vdb as xfs (DESTRUCTIVE)",
        "install package nginx",
        "kubeadm <1 argument hidden>",
    ):
        assert expected in shown
    assert done.stdout.splitlines()[-4:] == [
        "example-platform-key counts only if the machine is launched with a key.",
        "Who can log in:",
        "  admin (1 SSH key, sudo without a password)",
        "  core (password, sudo with a password)",
    ]
    assert "canary" not in done.stdout + done.stderr and HASH not in done.stdout + done.stderr
    assert plan(node, "--reveal", "-", variant="aws", stdin=MACHINE).stdout.count("canary") == 4


def test_the_verdict_on_a_way_in_that_only_looks_like_one(node):
    node.write("/etc/sudoers", "%sudo ALL=(ALL) ALL\n")
    node.write("/etc/skel/.profile", "from the skeleton\n")
    given = f"""[settings.provision]
    users.ops = {{ extra-groups = ["sudo"], ssh-authorized-keys = ["{KEY}"] }}
    units."ssh.service".enabled = false
    required-providers = ["50-site"]
    """
    done = plan(node, "-", stdin=given)
    assert done.stdout.splitlines()[-4:] == [
        "The settings turn ssh.service off, so SSH may not answer at all.",
        "Who can log in:",
        "  ops (1 SSH key, no password to give sudo)",
        "None of them can use sudo.",
    ]
    assert "disable  ssh.service" in done.stdout and "50-site is in provision.req" in done.stderr
    assert "/home/ops/.profile" in done.stdout and "from the skeleton" not in done.stdout


def test_in_safe_mode_the_plan_takes_back_what_only_safe_mode_gave(node):
    """The account that safe mode made has the uid that the corrected user data asks for."""
    keys, sudo = "/home/rescue/.ssh/authorized_keys", "/etc/sudoers.d/rescue"
    node.write("/etc/passwd", "rescue:x:1000:1000::/home/rescue:/bin/sh\n")
    node.write("/etc/group", "rescue:x:1000:\n")
    node.write(keys, f"{KEY}\n")
    node.write(sudo, "rescue ALL=(ALL) NOPASSWD:ALL\n")
    grants = {"rescue": {"is_new": True, "keys": [KEY]}}
    record = {"version": 1, "reason": "gather: oops", "users": grants, "files": [sudo]}
    node.write(state.SAFE_MODE, json.dumps(record))
    journal = {"version": 1, "paths": {keys: [f"line:{KEY}"]}, "pending": []}
    node.write(state.APPLY_JOURNAL, json.dumps(journal))
    untouched = snapshot(node.root, skip=())
    given = f'settings.provision.users.app = {{ uid = 1000, ssh-authorized-keys = ["{KEY}"] }}'
    found = plan_as_json(node, given)
    assert snapshot(node.root, skip=()) == untouched
    assert [login["summary"] for login in found["logins"]] == ["app (1 SSH key)"]
    entries = (entry for each in found["sections"].values() for entry in each)
    assert {e["what"] for e in entries if e["action"] == "remove"} == {"user rescue", sudo}


def test_a_missing_download_fails_the_plan_unless_nothing_is_fetched(node, serve):
    server = serve(lambda _: (404, ""))
    given = f'settings.provision.files."/a".contents.source = "{server.url}/a?sig=canary"'
    assert "404" in plan(node, "-", stdin=given, code=1).stderr
    shown = plan(node, "--no-fetch", "--format=json", "-", stdin=given).stdout
    (entry,) = json.loads(shown)["sections"]["paths"]
    assert f"<the content of {server.url}/a" in entry["lines"][0] and "canary" not in shown
    assert os.listdir(node.root) == []


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("listen 80;", None),
        ("PasswordAuthentication no", None),
        ("core ALL=(ALL) NOPASSWD:ALL", None),
        ("ExecStart=/usr/local/bin/kube-apiserver --etcd-servers=https://10.0.0.1:2379", None),
        (KEY, None),
        ('  "api_key": "canary",', '  "api_key": <hidden>'),
        ("export TOKEN=canary", "export TOKEN=<hidden>"),
        ("echo root:canary | chpasswd", "<hidden>"),
        ("ExecStart=/bin/app --token canary", "<hidden>"),
        (f"admin:{HASH}", "<hidden>"),
        ("url = https://me:canary@host/x?sig=canary", "url = https://<hidden>@host/x?<hidden>"),
        ("id AKIA4XQ7B2M9ZP3K8W1C", "id <hidden>"),
    ],
)
def test_which_lines_are_hidden(line, shown):
    assert masking.masked_line(line) == (shown or line)


def test_apply_layers_several_files(node, tmp_path):
    (first := tmp_path / "1.toml").write_text(
        'settings.motd = "a"\nsettings.network.hostname = "h"'
    )
    node.run("ebc-apply", first, "-", stdin='settings.motd = "b"')
    assert [(node / f"/etc/{name}").read_text() for name in ("motd", "hostname")] == ["b\n", "h\n"]
