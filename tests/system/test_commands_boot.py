"""Packages and commands under systemd, through a kill, a reboot in the middle and a final one."""

import json

import pytest

from support.node import USER_DATA
from system.rig import apt_repository
from system.rig.commands import run

pytestmark = pytest.mark.long

SETTINGS = """[settings.provision]
script-folders = true
users.core.ssh-authorized-keys = [{login}]
packages.install = ["greeter"]
packages.apt.sources.local.source = "deb [signed-by=$KEY_FILE] file:/srv/repo ./"
packages.apt.sources.local.key = {signer}
files."/etc/greeter.conf".contents = "ours\\n"
files."/srv/late" = {{ user = "greeter", defer = true }}
units."greeter.service".enabled = true
units."waits.service".enabled = true
units."waits.service".contents = '''[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=greeter
[Install]
WantedBy=multi-user.target'''
units."retried.service".enabled = true
units."retried.service".contents = '''[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c greeter
[Install]
WantedBy=multi-user.target'''
power.mode = "reboot"

[settings.provision.commands]
early = {{ script = "[ -e /etc/greeter.conf ] || echo early >>/trace", when = "early" }}
early-always = {{ script = "echo early-always >>/trace", when = "early", every-boot = true }}
1-packages.script = '''echo hunter2; exec >>/trace
    greeter; cat /etc/greeter.conf; stat -c %U /srv/late
    until systemctl -q is-active greeter; do sleep 1; done; echo active'''
2-logins.script = '''env -i /usr/bin/early-boot-config status --wait 2>/refusal
    touch /run/waiting; until [ -e /run/logged-in ]; do sleep 1; done'''
3-killed.script = "echo killed >>/trace; [ -e /mended ] || kill -9 $PPID"
3-killed.on-failure = "continue"
4-reboots.script = "echo reboots >>/trace; [ -e /mended ] || {{ reboot; sleep 600; }}"
5-after.script = "echo after >>/trace"
6-always.script = "until [ -e /run/go ]; do sleep 1; done; echo always >>/trace"
6-always.every-boot = true
"""
FIRST_BOOT = """
while [ ! -e /run/waiting ]; do sleep 1; done
section units
for n in $(seq 60); do systemctl -q is-active retried && break; sleep 1; done
systemctl is-active waits retried || true
section system; systemctl is-active multi-user.target cloud-final.service || true
section timeout; early-boot-config status --wait --timeout 1 2>&1 || echo "exit $?"
section journal; journalctl -b -o cat
section login; chmod 600 /opt/key
ssh -qi /opt/key -o StrictHostKeyChecking=no core@127.0.0.1 whoami
sleep 1; touch /run/logged-in; sleep 600
"""
THIRD_BOOT = """
early-boot-config status --wait --format json >/run/status 2>/run/said & waiter=$!
until grep -q 'waiting for the commands phase' /run/said; do kill -0 $waiter; sleep 1; done
touch /run/go
section code; wait $waiter || echo $?
section status; cat /run/status
section trace; cat /trace; : >/trace
section refusal; cat /refusal
section retry; touch /mended; ebc-apply --phase commands --retry; early-boot-config status --wait
section retried; cat /trace
section later; echo 'settings.provision.power = { mode = "poweroff", delay = 30 }' |
    ebc-apply --phase commands -; cat /run/systemd/shutdown/scheduled; shutdown -c
section failed; systemctl stop waits; mv "$(command -v greeter)" /run/
systemctl start waits || true
early-boot-config status 2>&1 || echo "exit $?"
section never; early-boot-config reset; early-boot-config status --wait 2>&1 || echo "exit $?"
"""


def test_the_run_goes_on_through_kills_and_reboots_and_nothing_waits_for_it(new_guest, tmp_path):
    repository = apt_repository.build(tmp_path / "apt")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")
    login = (tmp_path / "key.pub").read_text().strip()
    files = {
        USER_DATA: SETTINGS.format(login=json.dumps(login), signer=json.dumps(repository.key)),
        "/opt/key": (tmp_path / "key").read_text(),
        "/etc/apt/sources.list": "",
        "/var/lib/cloud/scripts/per-boot/a": "#!/bin/sh\necho per-boot >>/trace\n",
        **{f"/srv/repo/{name}": content for name, content in repository.files.items()},
    }
    guest = new_guest("metal", "cloud", files=files)
    (guest.root / "var/cache/apt").mkdir(exist_ok=True)
    guest.systemctl("enable", "ssh.service")

    first = guest.boot(FIRST_BOOT, reboots=True)
    assert first.section("system").split() == ["active", "inactive"]
    assert first.section("login") == "core"
    assert first.section("units").split() == ["active", "active"]
    assert "waits.service: Failed" not in first.section("journal")
    assert "before the end of the commands phase." in first.section("timeout")
    assert first.section("timeout").endswith("exit 1")
    assert "verdict: running" in first.console and "verdict: failed" not in first.console
    assert "hunter2" in first.section("journal") and "hunter2" not in first.console
    guest.boot("touch /run/go", reboots=True)  # The final reboot.

    third = guest.boot(THIRD_BOOT)
    assert third.section("trace").splitlines() == [
        *("early", "early-always", "per-boot", "greeter 2.0", "ours", "greeter", "active"),
        *("killed", "reboots"),
        *("early-always", "per-boot", "after", "always"),
        *("early-always", "per-boot", "always"),
    ]
    steps = json.loads(third.section("status"))["phases"]["commands"]["steps"]
    not_ok = {step["name"]: step["outcome"] for step in steps if step["outcome"] != "ok"}
    assert not_ok == {"command 3-killed": "cut off", "command 4-reboots": "cut off"}
    assert third.section("code") == "1"
    assert "a command cannot wait for the first boot" in third.section("refusal")
    assert third.section("retried").split() == ["killed", "reboots"]
    assert "waits.service has failed" in third.section("failed")
    assert third.section("failed").endswith("exit 1")
    assert "MODE=poweroff" in third.section("later")
    assert "nothing is running the gather" in third.section("never")
    assert third.section("never").endswith("exit 1")
