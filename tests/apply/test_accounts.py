"""Users and keys. The real useradd needs root, so it is in the system tests."""

import os

import pytest

from support.credentials import hash_with

SAME, NEW = hash_with("same"), hash_with("new")
KEYS = "/home/core/.ssh/authorized_keys"


@pytest.fixture(autouse=True)
def calls(node):
    node.write("/etc/passwd", f"core:x:{os.getuid()}:{os.getgid()}::/home/core:/bin/sh\n")
    node.write("/etc/group", "wheel:x:10:core\nold:x:11:\n")
    node.write("/etc/shadow", f"core:{SAME}:1::::::\n")
    log = node.write("/var/calls", "")
    for tool in ("useradd", "usermod", "userdel", "groupadd", "groupdel", "chpasswd"):
        node.tool(tool, f'echo {tool} "$@" "<$(cat)>" >>{log}')
    return lambda: log.read_text().replace(f" --root {node.root} ", " ").splitlines()


def test_the_tools_get_the_root_and_no_hash_as_an_argument(apply, calls):
    apply(
        f"""groups = {{ app.gid = 900, old.should-exist = false }}
        users.app = {{ gecos = "-x y", groups = ["wheel"], password-hash = "{NEW}" }}
        users.core = {{ shell = "/bin/bash", groups = ["wheel"], password-hash = "{SAME}" }}
        users.gone.should-exist = false
        """
    )
    assert calls() == [
        "groupadd --gid 900 app <>",
        "useradd --comment=-x y --gid=app --groups=wheel --create-home --password * app <>",
        f"chpasswd --crypt-method=NONE <app:{NEW}>",
        "usermod --shell=/bin/bash core <>",
        "groupdel old <>",
    ]


def test_an_unknown_group_is_found_before_anything_runs(apply, calls):
    message = apply('groups.a = {}\nusers.b.groups = ["dokcer"]', code=1).stderr
    assert "users.b: there is no group dokcer" in message
    assert calls() == []


def test_a_tools_complaint_is_passed_on(node, apply):
    node.tool("useradd", "echo 'UID 5 is not unique' >&2; exit 4")
    message = apply("users.b.uid = 5", code=1).stderr
    assert "cannot create user b: useradd failed (exit 4): UID 5 is not unique" in message


def test_keys_are_private(node, apply):
    apply('users.core.ssh-authorized-keys = ["a\\n", "", "a"]')
    assert (node / KEYS).read_text() == "a\n"
    assert [path.stat().st_mode & 0o777 for path in (node / KEYS, (node / KEYS).parent)] == [
        0o600,
        0o700,
    ]


def test_keys_that_others_added_stay(node, apply):
    node.write(KEYS, "theirs\nshared")
    for keys, expected in (('"shared", "typo"', "typo\n"), ('"fixed"', "fixed\n"), ("", "")):
        apply(f"users.core.ssh-authorized-keys = [{keys}]")
        assert (node / KEYS).read_text() == f"theirs\nshared\n{expected}"


def test_a_file_beside_the_keys_leaves_the_folders_private(node, apply):
    apply('users.core.ssh-authorized-keys = ["a"]\nfiles."/home/core/.ssh/config" = {}')
    assert [path.stat().st_mode & 0o777 for path in (node / KEYS).parents[:2]] == [0o700, 0o700]


def test_a_key_that_moves_to_the_files_contents_stays(node, apply):
    apply('users.core.ssh-authorized-keys = ["a"]')
    apply(f'users.core = {{}}\nfiles."{KEYS}".contents = "a\\n"')
    assert (node / KEYS).read_text() == "a\n"


@pytest.mark.parametrize(
    "settings, reason",
    [
        (f"users.b.uid = {os.getuid()}", "users.b: the uid is taken by core"),
        ("users = { b.uid = 7, c.uid = 7 }", "users.c: the uid is taken by b"),
        ("groups.old.gid = 10", "groups.old: the gid is taken by wheel"),
        ("users.b.groups = [12]", "there is no group 12"),
        (
            "users.b.primary-group = 11\ngroups.old.should-exist = false",
            "it is the primary group of b",
        ),
        ('users.b.home-dir = "/etc/group/b"', "/etc/group is not a directory"),
        ('users.b.home-dir = "/home/core/.ssh"', "among the SSH files of core"),
        ('users.core.home-dir = "/etc"', "cannot move to /etc"),
        ('users.core.home-dir = "/home/core/in"', "cannot move into itself"),
        ('users.b = { home-dir = "/home/core", ssh-authorized-keys = ["k"] }', "is that of core"),
    ],
)
def test_what_the_tools_would_refuse_is_found_first(node, apply, calls, settings, reason):
    (node / "/home/core").mkdir(parents=True)
    assert reason in apply(f"groups.a = {{}}\n{settings}", code=1).stderr
    assert calls() == []


def test_a_live_lock_is_refused_in_a_dry_run_too(node, apply):
    node.write("/etc/group.lock", f"{os.getpid()}\0")
    assert "group.lock" in apply("users.b = {}", "--dry-run", "--timeout=0.2", code=1).stderr


def test_a_group_can_be_given_by_its_id(apply, calls):
    assert apply("users.core.groups = [10]").stdout == ""
    apply('users.core.groups = [11, "wheel"]')
    assert calls() == ["usermod --groups=old,wheel core <>"]
