"""`early-boot-config try` with stand-ins for QEMU and ssh, and the real qemu-img."""

import json
import re
import signal
import socket
import sys
from ipaddress import IPv4Address
from pathlib import Path

import pytest

from ebc_publish.trial.network import pass_frames
from ebc_publish.trial.qemu import Qemu
from support.node import OK, wait_for
from support.trying import children, is_gone
from system.rig.commands import run

BOOT_SECTOR = b"\xeb\x63".ljust(510, b"\0") + b"\x55\xaa"
STEPS = "[  1.0] ebc-apply[7]: info: 8 changes made\r\n\x1b[0;32m OK \x1b[0m Reached target\r\n"
PROMPT = "Debian GNU/Linux 13\r\n\r\nlocalhost login: "


def status(*problems, steps=(), provider="40-nocloud"):
    return {
        "headline": "failed: the commands phase has failed" if problems else "ok",
        "problems": problems,
        "gather": {"providers": [{"name": provider, "outcome": "data"}]},
        "phases": {"commands": {"steps": steps}},
    }


class Trial:
    def __init__(self, node):
        self.node, self.folder = node, node.root
        self.image = node.write("my images/a,b=c:d.img", BOOT_SECTOR + bytes(1 << 16))
        stand_in = Path(__file__).parent / "rig/stand_in_guest.py"
        node.tool("qemu-system-x86_64", f'exec {sys.executable} -S {stand_in} qemu "$@"')
        node.tool("ssh", f'exec {sys.executable} -S {stand_in} ssh "$@"')
        (node / "tmp").mkdir()
        node.env |= {"STORY": str(node.root), "TMPDIR": str(node / "tmp")}

    def command(self, *flags, **story):
        self.node.write("story.json", json.dumps(story))
        (self.node / "reboots").unlink(missing_ok=True)
        return ("unshare", "-n", "early-boot-config", "try", "--offline", self.image, *flags)

    def run(self, *flags, code=0, stdin="", **story):
        return self.node.run(*self.command(*flags, **story), code=code, stdin=stdin)

    def qemu(self):
        return (self.folder / "qemu").read_text()


@pytest.fixture
def trial(node):
    return Trial(node)


def test_a_boot_shows_its_steps_and_ends_with_the_verdict(node, trial):
    before = trial.image.read_bytes()
    done = trial.run("-", "--hostname=web-1", stdin=OK.decode(), console=STEPS, statuses=[status()])
    assert re.fullmatch(r"the steps\n  logins  core\nverdict: ok, after \d+ s\n", done.stdout)
    first, *steps = (line.partition(" s  ")[2] for line in done.stderr.splitlines())
    assert "with BIOS" in first and steps == ["8 changes made"]
    seed, plain = ((node / f"disc-{number}.iso").read_bytes() for number in (0, 1))
    assert OK in seed and OK in plain and b"web-1" in seed and b"ssh-ed25519" not in seed
    disk = json.loads(run("qemu-img", "info", "--output=json", node / "disk.qcow2"))
    assert (disk["backing-filename"], disk["virtual-size"]) == (str(trial.image), 10 << 30)
    assert trial.image.read_bytes() == before and not any((node / "tmp").iterdir())


def test_a_qcow2_without_boot_code_gets_uefi_and_keeps_its_size(node, trial):
    raw, trial.image = node.write("raw", bytes(510) + b"\x55\xaa"), node / "image"
    run("qemu-img", "convert", "-c", "-O", "qcow2", raw, trial.image)
    run("qemu-img", "resize", trial.image, "20G")
    done = trial.run("--no-kvm", statuses=[status()])
    assert "with UEFI and no KVM" in done.stderr and trial.qemu().count("if=pflash") == 2
    assert "waiting for the gather" in done.stderr, "the console has no steps"
    assert "(21474836480 bytes)" in run("qemu-img", "info", node / "disk.qcow2")
    trial.run("--firmware=bios", statuses=[status()])
    assert "pflash" not in trial.qemu()


def test_a_test_runs_after_all_reboots_and_gives_its_exit_code(trial):
    flags = ("--reboot", "--run", ': test; cat; echo "it\'s $((1 + 1))"; exit 7')
    done = trial.run(*flags, stdin="in\n", code=7, statuses=["reboots", status(), status()])
    assert done.stdout == "in\nit's 2\n"
    assert done.stderr.count("verdict: ok") == done.stderr.count("has rebooted") == 2
    done = trial.run(*flags, code=1, statuses=[status(), status("A mount is missing.")])
    assert done.stdout == "" and "--run is left out" in done.stderr


def test_a_failure_shows_the_output_of_what_failed(trial):
    titles = ("apt-get install", "first", "second")
    log = "".join(f"--- 2026-01-01T00:00:00Z {x}\nfrom {x}\x1b[2J\n" for x in titles)
    steps = [
        {"name": "packages", "outcome": "failed", "error": "apt-get install: exit code 100"},
        {"name": "first", "outcome": "failed", "error": "exit code 3"},
        {"name": "second", "outcome": "ok"},
    ]
    failed = status("The unit a.service has failed; see `systemctl status a.service`.", steps=steps)
    said = trial.run("--shell", "--reboot", code=1, statuses=[failed], log=log).stdout
    assert "of packages ends with:\n  from apt-get install" in said and "\x1b" not in said
    assert "of first ends with:\n  from first" in said and "from second" not in said
    assert "\na.service\n" in said and said.count("verdict: failed") == 1
    assert said.endswith("a shell\n")


def test_user_data_that_the_image_does_not_read_is_a_failure(node, trial):
    story = {"statuses": [status(provider="10-local-defaults")]}
    assert "was not read" in trial.run(node.write("a.toml", OK), code=1, **story).stdout


@pytest.mark.parametrize(
    ("story", "messages"),
    [
        ({"console": PROMPT}, ["booted without early-boot-config", "localhost login:"]),
        ({"console": "a\nKernel panic - not syncing: VFS\n"}, ["has panicked", "a\n  Kernel"]),
        ({"console": "No bootable device.\n"}, ["nothing to boot"]),
        ({"console": STEPS, "exit": 0}, ["has powered off", " OK  Reached target"]),
        ({"exit": "cannot set up guest memory"}, ["QEMU has failed: cannot set up guest memory"]),
        ({"statuses": ["lost"]}, ["SSH to the guest fails: Permission denied", "console is empty"]),
    ],
)
def test_a_guest_that_gives_no_verdict(trial, story, messages):
    done = trial.run(code=1, **story)
    assert all(each in done.stderr for each in messages) and not done.stdout, done.stderr


def test_the_timeout_ends_a_silent_guest(trial):
    assert "no verdict by --timeout" in trial.run("--timeout=0.2", code=1).stderr


@pytest.mark.parametrize(("verdict", "code"), [("ok", 0), ("degraded: a", 0), ("safe mode: a", 1)])
def test_the_console_gives_the_verdict_of_a_guest_that_powers_off(trial, verdict, code):
    story = {"console": f"[ 9.0] ebc-apply[7]: early-boot-config: verdict: {verdict}\n", "exit": 0}
    assert f"verdict: {verdict}, after" in trial.run(code=code, **story).stdout
    assert "--run is " in trial.run("--run=true", code=1, **story).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_no_process_and_no_file(node, trial, how):
    command = trial.command("--run", ": test; echo begun; exec sleep 600", statuses=[status()])
    with node.start("env", "--default-signal", *command) as it:
        assert it.stdout.readline() == "begun\n"
        started = children(it.pid)
        it.send_signal(how)
        assert it.wait(30) and len(started) == 2 and "Traceback" not in it.stderr.read()
    wait_for(lambda: all(map(is_gone, started)))
    assert not any((node / "tmp").iterdir())


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (b"\xfd7zXZ\0", (), "is compressed; unpack it"),
        (b"", (), "is empty"),
        (bytes(4096), (), "no partition table"),
        (b"QFI\xfb\0\0\0\3" + bytes(600), (), "qemu-img: "),
        (BOOT_SECTOR, ("--shell", "--run=true"), "does not go with --run"),
        (BOOT_SECTOR, ("--append=quiet",), "go with --kernel"),
        (BOOT_SECTOR, ("-",), "TOML error at line 1"),
    ],
    ids=range(7),
)
def test_a_mistake_starts_no_guest(node, trial, content, flags, message):
    trial.image.write_bytes(content)
    done = trial.run(*flags, code=None, stdin="[settings")
    assert done.returncode and message in done.stderr and not (node / "qemu").exists()


def test_a_comma_stays_text():
    (qemu := Qemu(128, kvm=True)).drive("nvme", file="/a,readonly=off")
    assert qemu.words[-3].endswith(",file=/a,,readonly=off") and "kvm" in qemu.words


def test_the_filter_drops_only_frames_for_a_metadata_service():
    """These are only bytes in a pair of sockets. Nothing is sent anywhere."""

    def frames(kind, *targets):
        each = (bytes(12) + kind + bytes(16) + IPv4Address(x).packed + b"data" for x in targets)
        return b"".join(len(frame).to_bytes(4) + frame for frame in each)

    harmless = frames(b"\x08\x00", "192.0.2.1", "255.255.255.255") + b"\0\0\0\1x"
    harmless += frames(b"\x08\x06", "169.254.0.1")
    closed = frames(b"\x08\x00", "169.254.169.254", "169.254.170.2", "168.63.129.16")
    (guest, sent), (passed, outside) = socket.socketpair(), socket.socketpair()
    with guest:
        guest.sendall(closed + harmless + closed + harmless)
    pass_frames(sent, passed)
    with outside:
        assert outside.recv(4096, socket.MSG_WAITALL) == harmless * 2
