"""Files, directories and links."""

import gzip
import json
import os
import threading
import time

import pytest

from support.ignition import config, digest, file
from support.kills import killed_runs
from support.node import MARKER, SETTINGS, USER_DATA, Node
from support.servers import HANG, site
from support.snapshot import snapshot

APPLIED = "/var/lib/early-boot-config/apply.ran"
MIXED = """
[settings.provision]
files."/etc/app/a" = { contents = "one", append = ["+two"], mode = 0o640, overwrite = false }
files."/etc/hosts".append = ["10.0.0.1 a\\n"]
files."/etc/kept".mode = "0600"
directories."/srv" = { mode = 0o750, overwrite = true }
files."/srv/new".contents = { source = "data:;base64,/wA=" }
links."/etc/soft".target = "/nowhere"
links."/etc/hard" = { target = "/etc/app/a", hard = true }
units."a.service" = { enabled = true, contents = "[Install]\\nWantedBy=b.target" }
"""


def used(node):
    for name in ("/etc/hosts", "/etc/kept", "/srv/old/junk"):
        node.write(name, "old\n")
    return node


def mode(node, name):
    return (node / name).lstat().st_mode & 0o7777


def test_a_bit_of_everything_whatever_the_umask(node, apply):
    used(node)
    apply(MIXED, umask=0o077)
    assert ((node / "/etc/app/a").read_text(), mode(node, "/etc/app/a")) == ("one+two", 0o640)
    assert (node / "/etc/hosts").read_text() == "old\n10.0.0.1 a\n"
    assert ((node / "/etc/kept").read_text(), mode(node, "/etc/kept")) == ("old\n", 0o600)
    assert (os.listdir(node / "/srv"), mode(node, "/srv")) == (["new"], 0o750)
    assert ((node / "/srv/new").read_bytes(), mode(node, "/srv/new")) == (b"\xff\0", 0o644)
    assert mode(node, "/etc/app") == 0o755
    assert os.readlink(node / "/etc/soft") == "/nowhere"
    assert (node / "/etc/hard").samefile(node / "/etc/app/a")


def test_a_second_run_changes_nothing(node, apply):
    used(node)
    apply(MIXED)
    node.write("/srv/made-since", "")
    before = snapshot(node.root, skip=())
    assert apply(MIXED).stdout == ""
    assert snapshot(node.root, skip=()) == before


def test_corrected_settings_replace_what_we_wrote(node, apply):
    used(node)
    apply(MIXED)
    with open(node / "/etc/hosts", "a") as hosts:
        hosts.write("theirs\n")
    apply(MIXED.replace('"one"', '"uno"').replace("10.0.0.1 a", "10.0.0.22 b"))
    assert (node / "/etc/hosts").read_text() == "old\n10.0.0.22 b\ntheirs\n"
    assert (node / "/etc/hard").read_text() == (node / "/etc/app/a").read_text() == "uno+two"


def test_dry_run_lists_what_a_run_does(node, apply):
    before = snapshot(used(node).root, skip=())
    listed = json.loads(apply(MIXED, "--dry-run", "--format", "json").stdout)["changes"]
    assert snapshot(node.root, skip=()) == before
    assert {"action": "adjust", "what": "/etc/kept"} in listed
    done = [line.split() for line in apply(MIXED).stdout.splitlines()]
    assert sorted(done) == sorted([change["action"], change["what"]] for change in listed)


@pytest.mark.slow
def test_a_kill_at_any_write_is_completed_by_the_next_run(node, tmp_path):
    user_data = tmp_path / "user-data.toml"
    user_data.write_text(MIXED)
    used(node).run("ebc-apply", user_data)
    fresh = lambda count: used(Node(tmp_path / str(count)))  # noqa: E731
    for killed in killed_runs(fresh, "ebc-apply", user_data):
        killed.run("ebc-apply", user_data)
        assert snapshot(killed.root) == snapshot(node.root)


@pytest.mark.parametrize(
    "entry, message",
    [
        ('files."/etc/kept" = { contents = "x", overwrite = false }', "set overwrite to true"),
        ('files."/srv".contents = "x"', "/srv is a directory"),
        ('files."/etc/kept/x" = {}', "/etc/kept is not a directory"),
        ('directories."/etc/kept" = {}', "is a file, not a directory"),
        ('files."/srv".append = ["x"]', "cannot be kept or appended to"),
        ('files."/b".user = "nobody-here"', "there is no user nobody-here"),
        ('links."/b" = { target = "/gone", hard = true }', "target is not another file"),
        pytest.param(f'files."/z/{"é" * 128}" = {{}}', "over 255 bytes", id="long name"),
        ("users.a = {}", "/etc/passwd; give the root of an image"),
    ],
)
def test_a_conflict_changes_nothing(node, apply, entry, message):
    before = snapshot(used(node).root)
    assert message in apply(f'files."/a" = {{}}\n{entry}', code=1).stderr
    assert snapshot(node.root) == before


def test_links_and_dots_resolve_inside_the_root(node, apply, tmp_path):
    (tmp_path / "outside").mkdir()
    (node / "/abs").symlink_to(tmp_path / "outside")
    (node / "/rel").symlink_to("../outside")
    (node / "/last").symlink_to(tmp_path / "outside/last")
    (node / "/loop").symlink_to("loop")
    apply(
        "\n".join(f'files."{p}".contents = "x"' for p in ("/abs/a", "/rel/b", "/../../c", "/last"))
    )
    assert os.listdir(tmp_path / "outside") == []
    for name in (f"{tmp_path}/outside/a", "/outside/b", "/c", "/last"):
        assert (node / name).read_text() == "x"
    assert "loop of links" in apply('files."/loop/a" = {}', code=1).stderr


@pytest.mark.parametrize(
    "plant, entry",
    [
        (
            lambda home, etc: (home / "x").symlink_to("/etc"),
            'files."/home/u/x/shadow".contents = ""',
        ),
        (
            lambda home, etc: (home / "x").symlink_to("/etc/shadow"),
            'files."/home/u/x".mode = 0o666',
        ),
        (
            lambda home, etc: (home / "x").hardlink_to(etc / "shadow"),
            'files."/home/u/x".mode = 0o666',
        ),
        (lambda home, etc: (home / "x").symlink_to("/etc"), 'directories."/home/u/x".mode = 0o777'),
        (
            lambda home, etc: (home / ".ssh").symlink_to("/etc"),
            'users.u.ssh-authorized-keys = ["k"]',
        ),
    ],
)
def test_a_link_planted_in_a_home_redirects_nothing(node, apply, plant, entry):
    node.write("/etc/shadow", "secret", 0o600)
    node.write("/etc/passwd", f"u:x:{os.getuid()}:{os.getgid()}::/home/u:/bin/sh\n")
    (node / "/home/u").mkdir(parents=True)
    plant(node / "/home/u", node / "/etc")
    before = snapshot(node.root)
    assert "link" in apply(entry, code=1).stderr
    assert snapshot(node.root) == before


@pytest.mark.parametrize(
    "name, entry",
    [
        ("/home/u/x", 'files."/home/u/x" = {}'),
        ("/home/u/x", 'files."/home/u/x".append = ["a"]'),
        (
            "/home/u/.ssh/authorized_keys",
            'files."/home/u/.ssh/authorized_keys" = {}\nusers.u.ssh-authorized-keys = ["k"]',
        ),
    ],
)
def test_our_own_hard_link_in_a_home_is_not_taken_for_a_planted_one(node, apply, name, entry):
    node.write("/etc/passwd", f"u:x:{os.getuid()}:{os.getgid()}::/home/u:/bin/sh\n")
    settings = f'{entry}\nlinks."/etc/twin" = {{ target = "{name}", hard = true }}'
    apply(settings)
    assert (node / "/etc/twin").samefile(node / name)
    assert apply(settings).stdout == ""
    (node / "/etc/unasked").hardlink_to(node / name)
    assert "could have planted" in apply(settings, code=1).stderr


def test_downloads_run_at_once(node, apply, serve):
    together = threading.Barrier(20, timeout=20)
    url = serve(
        lambda request: (together.wait(), (200, gzip.compress(request.path.encode())))[1]
    ).url
    sources = {
        f"/{n}": {
            "source": f"{url}/{n}",
            "compression": "gzip",
            "verification": {"hash": digest(f"/{n}")},
        }
        for n in range(20)
    }
    apply(config(files=[file(path, source) for path, source in sources.items()]))
    assert all((node / path).read_text() == path for path in sources)


def test_one_bad_hash_leaves_the_root_as_it_was(node, apply, serve):
    url = serve(lambda request: HANG if request.path == "/slow" else (200, "CANARY")).url
    bad = {"source": f"{url}/?CANARY", "verification": {"hash": digest("other")}}
    files = [
        file("/a/ok", {"source": url}),
        file("/slow", {"source": f"{url}/slow"}),
        file("/b", bad),
    ]
    message = apply(config(files=files), "--log-level", "trace", code=1).stderr
    assert 'files."/b".contents' in message and "sha512" in message and "CANARY" not in message
    assert os.listdir(node.root) == []


@pytest.mark.slow
def test_only_a_download_without_progress_times_out(node, apply, serve):
    def drip(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 30\r\n\r\n")
        for _ in range(30):
            time.sleep(0.11)
            request.wfile.write(b"x")

    done = apply(f'files."/a".contents.source = "{serve(drip).url}"', "--timeout", "2")
    assert (node / "/a").read_text() == "x" * 30
    assert "MiB received" in done.stderr
    url = serve(site({"/": (200, "x", {"Content-Length": 2})})).url
    assert (
        "cut short"
        in apply(f'files."/b".contents.source = "{url}"', "--timeout", "1", code=1).stderr
    )


def test_host_settings_and_what_is_left_to_others(node, apply):
    done = apply(
        """[settings]
        motd = "hi"
        network = { hostname = "cp-1", hosts = [] }
        kernel.sysctl = { "vm.a" = "1 2", net.b = 3 }
        kernel.modules = { br_netfilter.autoload = true, sctp.allowed = false }
        ntp = {}
        provision.files."/etc/motd".contents = "rival"
        """
    )
    written = {
        name: entry[3][0].decode() for name, entry in snapshot(node.root).items() if entry[3]
    }
    assert written == {
        "/etc/motd": "hi\n",
        "/etc/hostname": "cp-1\n",
        "/etc/sysctl.d/99-zz-early-boot-config.conf": "vm.a = 1 2\nnet.b = 3\n",
        "/etc/modules-load.d/early-boot-config.conf": "br_netfilter\n",
        "/etc/modprobe.d/early-boot-config.conf": "blacklist sctp\ninstall sctp /bin/false\n",
    }
    assert "left to other programs: network.hosts, ntp" in done.stderr
    assert "/etc/motd is given twice; settings.motd wins" in done.stderr


def test_a_warning_about_the_host_name_blames_no_setting_that_was_not_given(node, apply):
    done = apply('hostname.short = "web"\nfiles."/etc/hostname".contents = "other"')
    assert "/etc/hostname is given twice; the host name setting wins" in done.stderr
    assert (node / "/etc/hostname").read_text() == "web\n"


@pytest.mark.parametrize(
    "line",
    [
        'network.hostname = "a\\n"',
        'kernel.sysctl.a = "1\\nb = 2"',
        'kernel.sysctl."a\\nb" = "1"',
        'kernel.modules."a\\nb".autoload = true',
    ],
)
def test_a_newline_adds_no_line(node, apply, line):
    apply(f"settings.{line}", code=1)
    assert os.listdir(node.root) == []


def test_no_system_tool_runs_under_another_root(node, apply):
    for tool in ("systemctl", "systemd-sysctl", "systemd-sysext", "restorecon"):
        node.tool(tool, f"touch {node / 'ran'}")
    apply(MIXED + 'links."/etc/extensions/a.raw".target = "/a"\n[settings.kernel.sysctl]\na = 1')
    assert not (node / "ran").exists()


def test_a_failed_boot_gathers_again(node):
    assert "nothing to do" in node.run("ebc-apply").stderr
    used(node).write(USER_DATA, 'settings.provision.files."/srv".contents = "x"')
    node.ebc("--variant", "metal")
    node.run("ebc-apply", code=1)
    assert not (node / MARKER).exists() and not (node / APPLIED).exists()
    assert "/srv is a directory" in node.ebc("status", code=1).stdout
    node.write(USER_DATA, 'settings.motd = "hi"')
    node.ebc("--variant", "metal")
    node.run("ebc-apply")
    assert all((node / name).exists() for name in (MARKER, APPLIED, SETTINGS, "/etc/motd"))
    assert "apply: ok" in node.ebc("status").stdout


@pytest.mark.parametrize(
    "entries",
    [
        'files."/alias/new" = {}\nlinks."/srv" = { target = "/x", overwrite = true }',
        'files."/alias/a".append = ["1"]\nfiles."/srv/a".append = ["2"]',
        'directories."/alias/old" = {}\nfiles."/srv/old" = { contents = "", overwrite = true }',
    ],
)
def test_entries_that_meet_through_a_link_change_nothing(node, apply, entries):
    (used(node) / "/alias").symlink_to("srv")
    before = snapshot(node.root)
    assert "clashes with another entry" in apply(entries, code=1).stderr
    assert snapshot(node.root) == before
