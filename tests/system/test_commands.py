"""Commands, apt and dnf for real, in a throwaway overlay of this system with private namespaces.

There is no systemd inside, and `shutdown` is a stand-in. test_commands_boot.py has both.
"""

import base64
import json

import pytest

from system.rig import apt_repository
from system.rig.commands import run

LOG = "/var/log/early-boot-config/commands.log"
PER_BOOT = "/var/lib/cloud/scripts/per-boot"
APPLY = "early-boot-config --variant metal && ebc-apply && ebc-apply --phase commands"
AGAIN = "ebc-apply --phase commands"
SERVE = "python3 -m http.server -d /srv/repo 80 >/dev/null 2>&1 &\n"
SPEC = "Name: greeter\nVersion: {}\nRelease: 1\nSummary: a test\nLicense: MIT\nBuildArch: noarch\n"


def data(content):
    return f'{{ source = "data:;base64,{base64.b64encode(content).decode()}" }}'


def test_each_command_runs_once_in_order_and_as_it_was_written(machine):
    windows = b"\xef\xbb\xbf#!/bin/bash -e\r\necho ${BASH:+bash} >>/trace # \xff\r\n"
    machine.provision(f"""
    script-folders = true
    files."/made".contents = ""
    files."{PER_BOOT}/a" = {{ contents = "echo per-boot >>/trace", mode = 0o700, defer = true }}
    commands.9 = {{ script = "[ -e /made ] || echo early $INSTANCE_ID >>/trace", when = "early" }}
    commands.3.script = {data(windows)}
    commands.1.run = ["sh", "-c", 'echo "$1" >>/trace; echo said', "-", "a b; $c"]
    commands.2 = {{ script = "echo always >>/trace", every-boot = true }}
    commands.4.script = "(sleep 2; echo daemon; echo alive >/daemon) &"
    commands.5.script = "ebc-apply --phase files; {AGAIN} || echo $EARLY_BOOT_CONFIG_PHASE >>/trace"
    power = {{ mode = "reboot", delay = 5, message = "-bye", condition = "test -e /made" }}
    """)
    assert "said" in machine.sh(f"{APPLY} && early-boot-config status && sleep 3")
    once = [
        "early i-7",
        "per-boot",
        "a b; $c",
        "always",
        "bash",
        "commands",
        "shutdown -r -- +5 -bye",
    ]
    assert machine.trace() == once
    log = machine / LOG
    assert "command 1\nsaid\n" in log.read_text() and log.stat().st_mode & 0o777 == 0o600
    assert "daemon" in log.read_text() and (machine / "/daemon").exists()

    machine.sh(APPLY)
    assert machine.trace() == []
    machine.sh(f"rm -r /run/early-boot-config; {APPLY}")  # As a reboot would.
    assert machine.trace() == ["per-boot", "always"]
    machine.sh(f"rm /made; early-boot-config reset && {APPLY}")
    assert machine.trace() == once


def test_failures_stop_the_run_or_are_passed_over_and_show_without_their_text(machine):
    machine.provision("""
    commands.1 = { run = ["/hunter2"], on-failure = "continue" }
    commands.2.script = '''echo 2 >>/trace
        [ -e /mended ] || { kill -9 $PPID; sleep 1; echo orphan >>/trace; }'''
    commands.2.on-failure = "continue"
    commands.3.script = "echo 3 >>/trace; [ -e /mended ] || exit 42 # hunter2"
    commands.4.script = "echo 4 >>/trace"
    """)
    assert "command 2  started" in machine.sh(f"{APPLY}; sleep 2; early-boot-config status", code=1)
    said = machine.sh(f"{AGAIN}; {AGAIN}; early-boot-config status", code=1)
    assert machine.trace() == ["2", "3"]
    assert "command 3 failed: exit code 42" in said and "hunter2" not in said
    status = json.loads(machine.sh("early-boot-config status --format json 2>&-", code=1))
    steps = [(s["outcome"], s["exit_code"]) for s in status["phases"]["commands"]["steps"]]
    assert steps == [("failed", 127), ("cut off", None), ("failed", 42)]
    assert not status["next_boot_gathers"]

    machine.write("/hunter2", "#!/bin/sh\n", 0o755)
    machine.sh(f"touch /mended; {AGAIN} --retry && early-boot-config status")
    assert machine.trace() == ["2", "3", "4"]
    assert not (machine / "/var/lib/early-boot-config/due/commands").exists()


@pytest.mark.parametrize(
    "script, goes_on",
    [("kill -9 $PPID; reboot", False), ("kill $PPID # reboot", False), ("reboot", True)],
)
def test_a_command_that_is_cut_off_stops_the_run_unless_it_rebooted(machine, script, goes_on):
    machine.write("/stand-ins/systemctl", "#!/bin/sh\necho stopping\n", 0o755)
    machine.write("/stand-ins/reboot", "#!/bin/sh\nkill $RUNNER\n", 0o755)
    text = f"mkdir -p /run/systemd/system; export RUNNER=$PPID\n{script}\nsleep 60"
    machine.provision(
        f'commands.a.script = {json.dumps(text)}\ncommands.b.script = "echo b >/trace"'
    )
    said = machine.sh(f"{APPLY}; rm -r /run/*; {AGAIN}; {AGAIN}", code=1)
    assert "command a was cut off" in said and machine.trace() == ["b"] * goes_on


def test_dnf5_is_tried_again_while_another_transaction_runs(machine):
    (machine / "/etc/os-release").unlink()
    machine.write("/etc/os-release", "ID=fedora\n")
    busy = "echo Failed to obtain rpm transaction lock.; touch /free; exit 1"
    machine.write("/stand-ins/dnf", f"#!/bin/sh\n[ -e /free ] || {{ {busy}; }}\n", 0o755)
    machine.provision('packages.install = ["a"]')
    assert "is waiting for the package manager's lock" in machine.sh(APPLY)


@pytest.mark.parametrize("on_failure", ["stop", "continue"])
def test_an_early_command_is_bounded_by_the_timeout(machine, on_failure):
    machine.provision(f"""files."/made".contents = ""
    commands.a = {{ run = ["sleep", "600"], when = "early", on-failure = "{on_failure}" }}
    commands.b.script = "echo late >>/trace"
    """)
    phases = "; ".join(f"ebc-apply --phase {name}" for name in ("early", "files", "commands"))
    machine.sh("early-boot-config --variant metal")
    said = machine.sh(f"{phases}; early-boot-config status", code=1, timeout=1)
    assert "did not finish in 1 s" in said
    goes_on = on_failure == "continue"
    assert ((machine / "/made").exists(), machine.trace()) == (goes_on, ["late"] * goes_on)


def test_apt_waits_for_a_mirror_and_a_lock_and_reboots_before_the_commands(machine, tmp_path):
    repository = apt_repository.build(tmp_path / "apt")
    for name, content in repository.files.items():
        machine.write(f"/srv/repo/{name}", content)
    source = 'source = "deb http://127.0.0.1 ./", keyserver = "hkp://127.0.0.1:80"'
    settings = """packages.install = ["greeter=1.0", "no-such-package"]
    packages.reboot-if-required = true
    packages.on-failure = "continue"
    files."/etc/greeter.conf".contents = "ours"
    files."/srv/late" = { user = "greeter", defer = true }
    units."greeter.service".enabled = true
    commands.a.script = "exec >>/trace; greeter; stat -c %U /srv/late; cat /etc/greeter.conf"
    """
    machine.provision(f'packages.apt.sources.a = {{ {source}, key-id = "{"0" * 40}" }}')
    assert "gave 0 keys with that id" in machine.sh(SERVE + APPLY, code=1)

    key_id = f'key-id = "{repository.fingerprint[-16:]}"'
    machine.provision(f"{settings}packages.apt.sources.a = {{ {source}, {key_id} }}")
    # The lock is let go once apt has run into it.
    hold = "import fcntl,time; fcntl.lockf(f := open('/var/lib/dpkg/lock-frontend','w'), 2)\n"
    hold += f"while 'Could not get lock' not in open('{LOG}').read(): time.sleep(0.2)"
    machine.write(LOG, "")
    said = machine.sh(f'python3 -c "{hold}" &\n{SERVE}{APPLY}')
    assert "apt-get install is waiting for the package manager's lock" in said
    assert machine.trace() == ["shutdown -r -- now Rebooting for the new packages"]
    keys = run("gpg", "--homedir", tmp_path, "--show-keys", machine / "/etc/apt/keyrings/a.gpg")
    assert "signer" in keys and "stranger" not in keys

    said = machine.sh(f"rm -r /run/early-boot-config; {AGAIN}", code=1)
    assert "apt-get install: exit code 100, for no-such-package" in said
    assert machine.trace() == ["greeter 1.0", "greeter", "ours"]
    assert (machine / "/etc/systemd/system/multi-user.target.wants/greeter.service").is_symlink()

    machine.provision("packages.upgrade = true")
    assert "gave up on a mirror" in machine.sh(f"{APPLY} --timeout 1", code=1)
    late = f"until grep -q 'Could not connect' {LOG}; do sleep 0.2; done"
    said = machine.sh(f": >{LOG}; ({late}; {SERVE}) & {AGAIN} && greeter")
    assert "is waiting for a mirror" in said and said.endswith("greeter 2.0\n")


def test_dnf_installs_a_version_from_a_new_repository_and_upgrades_it(machine):
    (machine / "/etc/os-release").unlink()
    machine.write("/etc/os-release", "ID=fedora\n")
    machine.write("/etc/dnf/vars/releasever", "1\n")
    for version in ("1.0", "2.0"):
        machine.write(f"/srv/{version}.spec", SPEC.format(version) + "%description\n%files\n")
    machine.sh("rpmbuild -bb -D '_rpmdir /srv/repo' /srv/*.spec && createrepo_c /srv/repo")
    repos = 'packages.dnf.repos.a = { baseurl = "http://127.0.0.1", gpgcheck = false }\n'
    for wish, version in (('install = ["greeter=1.0"]', "1.0"), ("upgrade = true", "2.0")):
        machine.provision(f"{repos}packages.reboot-if-required = true\npackages.{wish}")
        said = machine.sh(f"{SERVE}{APPLY} && HOME=/root rpm -q greeter")
        assert said.endswith(f"greeter-{version}-1.noarch\n")
    assert machine.trace() == []


def test_bootstrap_waits_for_the_commands(machine):
    machine.provision("""
    commands.a.script = "until grep -q 'waiting for' /said; do sleep 0.2; done; echo a >>/trace"
    [settings.cluster]
    token = "0123456789abcdef0123"
    node-ip = "192.0.2.1"
    bootstrap.init-command = ["sh", "-c", "echo init >>/trace"]
    """)
    machine.sh(f"""early-boot-config --variant metal && ebc-apply
    ebc-cluster bootstrap 2>/said & {AGAIN} && wait $! || ! cat /said""")
    assert machine.trace() == ["a", "init"]


@pytest.mark.parametrize("lines", [0, 2])
def test_the_console_ends_with_the_verdict_and_may_show_a_failed_commands_output(machine, lines):
    machine.provision(f"""
    console.failed-output-lines = {lines}
    commands.a.script = "seq 3; exit 7"
    """)
    said = machine.sh("early-boot-config --variant metal && ebc-apply --boot 2>&1")
    assert ("command a ends with:\n  2\n  3\n" in said) == bool(lines)
    assert said.index("logins open") < said.index("exit code 7") and said.count("verdict: ") == 1
    assert "verdict: failed: the commands phase has failed" in said.splitlines()[-1]
    public = "setpriv --reuid=65534 --regid=65534 --clear-groups early-boot-config status --wait"
    assert machine.sh(public, code=1).startswith("failed: the commands phase has failed")
