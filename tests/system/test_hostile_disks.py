"""Each writing command on a full disk, in a read-only folder, and beside a copy of itself."""

import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.cluster import OURS, SMALL, Server
from support.node import BIN, MARKER, SETTINGS, USER_DATA
from support.snapshot import snapshot

PAGE = os.sysconf("SC_PAGE_SIZE")
LONG = "x" * 2 * PAGE
APPLY_MARKER = "/var/lib/early-boot-config/apply.ran"


class Disk(Server):
    """A root on a small tmpfs. Commands run in its namespace; the test looks in from outside."""

    def __init__(self, private, folder):
        folder.mkdir()
        private.run("mount", "-t", "tmpfs", "-o", "size=2m", "none", folder)
        self.private, self.inside = private, folder
        outside = private.prefix[1].replace("--target=", "/proc/") + f"/root{folder}"
        super().__init__(outside, profile=SMALL)
        self.prefix, self.env = private.prefix, {"EARLY_BOOT_CONFIG_ROOT": str(folder)}

    def command(self, program, *arguments):
        return (*self.prefix, BIN / program, *arguments)

    def contents(self):
        found = snapshot(self.root, skip=["/filler"]).items()
        return {name: content[0] for name, (*_, content) in found if content is not None}

    @contextmanager
    def full(self, spare_pages):
        with open(self / "filler", "wb") as filler:
            free = shutil.disk_usage(self.root).free
            os.posix_fallocate(filler.fileno(), 0, free - spare_pages * PAGE)
        yield
        (self / "filler").unlink()

    @contextmanager
    def read_only(self, name):
        (self / name).mkdir(parents=True, exist_ok=True)
        folder = self.inside / name.lstrip("/")
        self.private.run("mount", "-o", "bind,ro", folder, folder)
        yield
        self.private.run("umount", folder)


# Each case sets a node up, and gives a command, and a check of its finished work.
def gather(disk):
    command = disk.command("early-boot-config", "--variant=metal")
    disk.write(USER_DATA, "settings.motd = 'old'")
    disk.run(*command)
    (disk / MARKER).unlink()
    disk.write(USER_DATA, f"settings.motd = '{LONG}'")
    return command, lambda: disk.settings() == {"motd": LONG} and (disk / MARKER).exists()


def reset(disk):
    disk.write(MARKER, "")
    command = disk.command("early-boot-config", "reset")
    return command, lambda: not {SETTINGS, MARKER} & set(disk.contents())


def apply(disk):
    disk.write("/etc/a", "old")
    disk.write("/etc/log", "old\n")
    files = f"""{{
        "/etc/a": {{"contents": "{LONG}"}},
        "/etc/log": {{"append": ["new"]}},
        "/opt/b": {{"contents": {{"source": "data:,{LONG}"}}}}
    }}"""
    disk.write(SETTINGS, f'{{"provision": {{"files": {files}}}}}')
    wanted = {"/etc/a": LONG, "/etc/log": "old\nnew", "/opt/b": LONG, APPLY_MARKER: ""}
    return disk.command("ebc-apply"), lambda: all(
        (disk / name).read_text() == text for name, text in wanted.items()
    )


def is_sound(disk, ca_key=None):
    disk.verify()
    is_kept = ca_key in (None, (disk.pki / "ca.key").read_bytes())
    return is_kept and disk.report("reconcile")["steps"] == []


def reconcile(disk):
    return disk.command("ebc-cluster", "reconcile"), lambda: is_sound(disk)


def rotate(disk):
    disk.reconcile()
    key, old = (disk.pki / "ca.key").read_bytes(), disk.certificate("ca")
    command = disk.command("ebc-cluster", "certs", "rotate", "ca")
    return command, lambda: is_sound(disk, key) and disk.certificate("ca") != old


def prepare(disk):
    disk.configure(state={"path": "/state", "binds": ["/srv/data"]})
    disk.write("/srv/data/seed", LONG)
    return disk.command("ebc-cluster", "prepare"), lambda: all(
        (disk / f"{folder}/seed").read_text() == LONG for folder in ("/state/srv/data", "/srv/data")
    )


def bootstrap(disk):
    steps = disk.inside.parent / "steps"
    disk.reconcile()
    disk.configure(bootstrap={"init-command": ["sh", "-c", f"echo init >>{steps}"]})
    return disk.command("ebc-cluster", "bootstrap"), lambda: (
        disk.report("status")["phase"] == "finished" and steps.read_text() == "init\n"
    )


def iso(disk):
    disk.write("/in.toml", "settings.motd = 'on the disc'")
    image = disk.write("/out/disc.iso", "old")
    paths = disk.inside / "in.toml", "-o", disk.inside / "out/disc.iso"
    return disk.command("ebc-publish", "iso", *paths), lambda: b"on the disc" in image.read_bytes()


@pytest.fixture
def disk(private, tmp_path):
    return Disk(private, tmp_path / "disk")


def assert_clear(done, *reasons):
    errors = [line for line in done.stderr.splitlines() if "info: " not in line]
    assert done.returncode == 1 and len(errors) == 1, done.stderr
    assert errors[0].startswith("error: ") and "/" in errors[0], "it must name the place"
    assert any(reason in errors[0].lower() for reason in reasons), done.stderr


def assert_nothing_lost(before, failed, finished):
    """Each file is the old or the new, or has a backup. Our own records may be in between."""
    assert not [name for name in failed | finished if name.endswith(".ebc-new")]
    for name, content in before.items():
        if name == SETTINGS or not name.startswith("/var/lib/early-boot-config"):
            kept = [v for k, v in failed.items() if k.startswith(f"{OURS}/backups")]
            assert failed.get(name) in (content, finished.get(name)) or content in kept, name


def withstand(disk, case, hardship, *reasons):
    command, is_done = case(disk)
    before = disk.contents()
    with hardship:
        done = disk.run(*command, code=None)
    failed = disk.contents()
    assert_clear(done, *reasons)
    disk.run(*command)
    assert is_done()
    assert_nothing_lost(before, failed, disk.contents())


# Spare pages move the failure to a later write.
FULL = {
    gather: (0, 1, 2),
    apply: (0, 2, 5),
    reconcile: (0, 4, 6),
    rotate: (0, 3),
    prepare: (0, 2),
    iso: (0, 4),
}


@pytest.mark.parametrize(("case", "spare"), [(c, n) for c, pages in FULL.items() for n in pages])
def test_a_full_disk(disk, case, spare):
    withstand(disk, case, disk.full(spare), "no space left", "disk is full")


def test_reset_needs_no_space(disk):
    command, is_done = reset(disk)
    with disk.full(0):
        disk.run(*command)
    assert is_done()


@pytest.mark.parametrize("spare", [0, 2])
def test_bootstrap_waits_for_space(disk, spare):
    command, is_done = bootstrap(disk)
    with ExitStack() as stack:
        with disk.full(spare):
            process = stack.enter_context(disk.start(*command))
            stack.callback(process.kill)
            line = next((line for line in process.stderr if "trying again" in line), "")
            assert "disk is full" in line or "No space left" in line
        assert process.wait(60) == 0
    assert is_done()


READ_ONLY = {
    gather: ("/", "/var/lib/bottlerocket"),
    reset: ("/", "/var/lib/early-boot-config"),
    apply: ("/", "/etc", "/opt"),
    reconcile: ("/", "/etc", OURS),
    rotate: ("/", "/etc"),
    prepare: ("/", "/state"),
    bootstrap: ("/",),
    iso: ("/out",),
}


@pytest.mark.parametrize(("case", "name"), [(c, n) for c, ns in READ_ONLY.items() for n in ns])
def test_a_read_only_folder(disk, case, name):
    withstand(disk, case, disk.read_only(name), "read-only", "readonly")


@pytest.mark.parametrize("case", READ_ONLY)
def test_two_copies_take_turns(disk, case):
    command, is_done = case(disk)
    with ExitStack() as stack:
        copies = [stack.enter_context(disk.start(*command)) for _ in range(2)]
        for copy in copies:
            stack.callback(copy.kill)
        for copy in copies:
            stderr = copy.communicate(timeout=60)[1]
            assert copy.returncode == 0 and "error" not in stderr, stderr
    assert is_done()
    assert not [name for name in disk.contents() if Path(name).suffix == ".ebc-new"]


@pytest.mark.parametrize(
    ("command", "stream"),
    [
        ("early-boot-config check - <&-", "stdin"),
        ("ebc-apply - <&-", "stdin"),
        ("ebc-publish iso - -o - <&-", "stdin"),
        ("ebc-publish iso -o - >&-", "stdout"),
    ],
)
def test_a_closed_stream(node, command, stream):
    done = node.run("sh", "-c", command, stdin="settings.motd = 'a'", code=None)
    assert done.returncode and f"{stream} is closed" in done.stderr


def finishes_once_mended(disk, command, is_done, mend):
    with disk.start(*command) as process:
        try:
            assert any("trying again" in line for line in process.stderr)
            mend()
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert is_done()


def test_an_unwritable_log_is_not_a_failed_init(disk):
    command, is_done = bootstrap(disk)
    hardship = disk.read_only(f"{OURS}/logs")
    hardship.__enter__()
    finishes_once_mended(disk, command, is_done, lambda: hardship.__exit__(None, None, None))


def test_a_disk_that_fills_during_a_good_init(disk):
    command, is_done = bootstrap(disk)
    init = disk.cluster["bootstrap"]["init-command"]
    init[-1] += f"; head -c 4M /dev/zero >{disk.inside}/filler; true"
    disk.configure()
    finishes_once_mended(disk, command, is_done, (disk / "filler").unlink)
