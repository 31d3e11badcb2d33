"""ebc-apply as root, with the real shadow tools, on a scratch root."""

import os
import shutil

import pytest

from support.credentials import hash_with
from support.snapshot import snapshot

ACCOUNTS = f"""[settings.provision]
groups.app.password-hash = "{hash_with("g")}"
users.core.password-hash = "{hash_with("h")}"
"""
ACCOUNTS += """groups.app.gid = 900
groups.old.should-exist = false
users.old.should-exist = false
users.app = { system = true, no-create-home = true, shell = "/sbin/nologin" }
users.core.uid = 1500
users.core.groups = ["app"]
users.core.ssh-authorized-keys = ["k"]
files."/home/core/.profile".append = ["ours\\n"]
files."/etc/app.conf" = { user = "app", group = "core", mode = 0o4750 }
"""


def rows(node, name):
    return {line.split(":")[0]: line.split(":") for line in (node / name).read_text().splitlines()}


def test_accounts_are_made_once_and_then_adjusted(node):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nold:x:700:700::/home/old:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\nold:x:700:\n")
    node.write("/etc/shadow", "root:*:1::::::\nold:*:1::::::\n", 0o600)
    node.write("/etc/gshadow", "root:*::\nold:*::\n", 0o600)
    node.write("/etc/skel/.profile", "skeleton\n")
    (node / "/home").mkdir()
    node.run("ebc-apply", "-", stdin=ACCOUNTS)
    users, groups, tree = rows(node, "/etc/passwd"), rows(node, "/etc/group"), snapshot(node.root)
    assert set(users) == set(groups) == {"root", "app", "core"}
    assert groups["app"][2:] == ["900", "core"] and users["app"][3] == "900"
    assert [rows(node, "/etc/shadow")[name][1] for name in ("app", "core")] == ["*", hash_with("h")]
    assert rows(node, "/etc/gshadow")["app"][1] == hash_with("g")
    gid = int(groups["core"][2])
    assert tree["/etc/app.conf"][:3] == ("-rwsr-x---", int(users["app"][2]), gid)
    assert tree["/home/core/.ssh/authorized_keys"][:3] == ("-rw-------", 1500, gid)
    assert (node / "/home/core/.profile").read_text() == "skeleton\nours\n"
    assert node.run("ebc-apply", "-", stdin=ACCOUNTS).stdout == ""
    node.run(
        "ebc-apply", "-", stdin='settings.provision.users.core = { home-dir = "/c", groups = [] }'
    )
    assert (node / "/c/.ssh/authorized_keys").read_text() == ""  # It has no keys now.
    assert rows(node, "/etc/group")["app"][3] == ""


def test_a_link_in_any_users_directory_is_not_followed(node):
    node.write("/etc/shadow", "secret")
    (node / "/srv/app").mkdir(parents=True)
    (node / "/srv/app/conf").symlink_to("/etc")
    os.chown(node / "/srv/app", 1500, 1500)
    entry = 'settings.provision.files."/srv/app/conf/shadow".contents = ""'
    assert "could have planted" in node.run("ebc-apply", "-", stdin=entry, code=1).stderr
    assert (node / "/etc/shadow").read_text() == "secret"


def test_a_users_own_group_can_be_named_in_any_order(node):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\n")
    users = """[settings.provision.users]
    a = { uid = 1000, groups = ["a", "c"] }
    b = { primary-group = "c" }
    c = {}
    """
    node.run("ebc-apply", "-", stdin=users)
    groups = rows(node, "/etc/group")
    assert (groups["a"][3], groups["c"][3]) == ("a", "a")
    assert rows(node, "/etc/passwd")["b"][3] == groups["c"][2]
    assert node.run("ebc-apply", "-", stdin=users).stdout == ""


@pytest.fixture
def apply(node):
    """apply(text) on a small image with the users root and svc, whose home is /."""
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nsvc:x:70:70::/:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\nsvc:x:70:\n")
    node.write("/etc/shadow", "root:*:1::::::\nsvc:*:1::::::\n", 0o600)
    node.write("/etc/gshadow", "root:*::\nsvc:*::\n", 0o600)
    node.write("/etc/login.defs", "USERGROUPS_ENAB yes\nHOME_MODE 0750\n")
    node.write("/etc/skel/.config/a", "skeleton\n")
    return lambda text, code=0: node.run(
        "ebc-apply", "-", stdin=f"[settings.provision]\n{text}", code=code
    )


def test_keys_are_replaced_in_a_home_that_moves(node, apply):
    apply('users.core.ssh-authorized-keys = ["OLD"]')
    apply('users.core = { home-dir = "/new/moved", ssh-authorized-keys = ["NEW"] }')
    assert (node / "/new/moved/.ssh/authorized_keys").read_text() == "NEW\n"


def test_what_is_another_users_is_neither_taken_nor_lost(node, apply):
    apply('users = { b.home-dir = "/home/a/b", a = {}, c = {}, d.home-dir = "/home/c" }')
    assert (node / "/home/a/.config/a").stat().st_uid == int(rows(node, "/etc/passwd")["a"][2])
    before = snapshot(node.root, skip=("/var", "/etc"))
    gone = "".join(f"users.{name}.should-exist = false\n" for name in ("svc", "a"))
    done = apply(gone + 'users.d.home-dir = "/d"\ngroups.svc = {}')
    assert done.stderr.count("is left where it is") == 3
    assert snapshot(node.root, skip=("/var", "/etc", "/d")) == before
    assert set(rows(node, "/etc/passwd")) == {"root", "b", "c", "d"}
    assert rows(node, "/etc/group")["svc"][2] == "70" and (node / "/d/.config/a").exists()
    apply("users.c.should-exist = false")
    assert not (node / "/home/c").exists()
    shared = 'users.u = { home-dir = "/root", ssh-authorized-keys = ["u"] }'
    assert "is that of root" in apply(shared, code=1).stderr


@pytest.mark.parametrize(
    "mount, change, reason",
    [
        ('-t tmpfs none "$0/home/a/.config"', "should-exist = false", "the mount /home/a/.config"),
        ('-t tmpfs none "$0/home/a"', 'home-dir = "/b"', "is left where it is"),
        ('--bind -o ro "$0/etc" "$0/etc"', "uid = 7", "/etc is on a read-only filesystem"),
    ],
)
def test_mounts_are_noticed_in_a_dry_run(node, apply, mount, change, reason):
    apply("users.a = {}")
    script, settings = f"mount {mount} && ebc-apply --dry-run -", "settings.provision.users.a."
    done = node.run(
        "unshare", "-m", "sh", "-c", script, node.root, stdin=settings + change, code=None
    )
    assert reason in done.stderr


@pytest.mark.parametrize(
    "call, nth",
    [("mkdir", 1), ("mkdirat", 1), ("unlink", 1), ("unlink", 5), ("rename", 2), ("rename", 4)],
)
def test_a_killed_useradd_is_completed_by_the_next_run(node, apply, call, nth):
    kill = f"strace -o /dev/null -e inject={call}:signal=KILL:when={nth}"
    wrapper = node.tool("useradd", f'{kill} {shutil.which("useradd")} "$@" || kill -9 $PPID')
    apply("users.core.uid = 1500", code=-9)
    wrapper.unlink()
    apply("users.core.uid = 1500")
    assert all("core" in rows(node, f"/etc/{n}") for n in ("passwd", "shadow", "group", "gshadow"))
    tree = snapshot(node.root)
    assert tree["/home/core"][:3] == ("drwxr-x---", 1500, 1500)
    assert tree["/home/core/.config/a"][1:] == (1500, 1500, (b"skeleton\n", "/home/core/.config/a"))
    assert not list((node / "/etc").glob("[a-z]*.*[k0-9]"))
    assert apply("users.core.uid = 1500").stdout == ""
