"""ebc-apply as root, with the real shadow tools, on a scratch root."""

import os

from support.snapshot import snapshot

ACCOUNTS = """[settings.provision]
groups = { app = { gid = 900, password-hash = "$6$g" }, old.should-exist = false }
users.old.should-exist = false
users.app = { system = true, no-create-home = true, shell = "/sbin/nologin" }
users.core = { uid = 1500, groups = ["app"], password-hash = "$6$h", ssh-authorized-keys = ["k"] }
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
    assert [rows(node, "/etc/shadow")[name][1] for name in ("app", "core")] == ["*", "$6$h"]
    assert rows(node, "/etc/gshadow")["app"][1] == "$6$g"
    gid = int(groups["core"][2])
    assert tree["/etc/app.conf"][:3] == ("-rwsr-x---", int(users["app"][2]), gid)
    assert tree["/home/core/.ssh/authorized_keys"][:3] == ("-rw-------", 1500, gid)
    assert (node / "/home/core/.profile").read_text() == "skeleton\nours\n"
    assert node.run("ebc-apply", "-", stdin=ACCOUNTS).stdout == ""
    node.run(
        "ebc-apply", "-", stdin='settings.provision.users.core = { home-dir = "/c", groups = [] }'
    )
    assert (node / "/c/.ssh/authorized_keys").read_text() == "k\n"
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
