"""The default user, the platform's users and passwords, made by the real shadow tools."""

import pytest

from support.credentials import hash_with
from support.node import REPOSITORY

KEY, OTHER = (f"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{x * 43} me" for x in "AB")


@pytest.fixture(autouse=True)
def image(node):
    node.write("/etc/os-release", "ID=debian\n")
    node.write(
        "/etc/passwd",
        "root:x:0:0::/root:/bin/sh\nsshd:x:100:0::/run/sshd:/sbin/nologin\n"
        "old:x:1000:1000::/home/taken:/bin/sh\n",
    )
    node.write("/etc/group", "root:x:0:\nadm:x:4:old\ndisk:x:6:\nusers:x:100:\nold:x:1000:\n")
    node.write("/etc/shadow", "root:*:1::::::\nsshd:!:1::::::\nold:$6$old:1::::::\n", 0o600)
    node.write("/etc/gshadow", "root:*::\nadm:*::old\ndisk:*::\nusers:*::\nold:*::\n", 0o600)
    node.write("/etc/ssh/sshd_config", "UsePAM yes\n")
    node.write("/etc/sudoers", "@includedir /etc/sudoers.d\n", 0o440)
    node.write("/bin/bash", "")


def rows(node, name):
    return {line.split(":")[0]: line.split(":") for line in (node / name).read_text().splitlines()}


def apply(node, text):
    return node.run("ebc-apply", "-", stdin=f"[settings.provision]\n{text}")


def test_the_platforms_keys_open_nothing_until_the_cloud_drop_in_is_there(node):
    facts = f"[settings.platform]\nhostname = 'web-1'\nssh-keys = ['{KEY}']\n"
    for name in ("azure.user", "disk", "sshd", "root", "taken", "a b"):
        facts += f"users.'{name}' = ['{OTHER}']\n"
    node.write("/etc/early-boot-config/user-data.d/facts.toml", facts)
    assert "provision.default-user.enabled = true" in node.ebc("--variant", "metal").stderr
    assert node.run("ebc-apply").stdout == ""

    drop_in = (REPOSITORY / "packaging/user-data.d/10-cloud.toml").read_text()
    node.write("/usr/lib/early-boot-config/user-data.d/10-cloud.toml", drop_in)
    assert "default-user" not in node.ebc("--variant", "metal").stderr
    warnings = node.run("ebc-apply").stderr
    for name in ("sshd", "root", "taken", "a b"):
        assert f"user '{name}' is skipped" in warnings
    passwd = rows(node, "/etc/passwd")
    assert passwd.keys() == {"root", "sshd", "old", "debian", "azure.user", "disk"}
    assert passwd["debian"][6] == "/bin/bash" and passwd["disk"][3] == "100"
    assert rows(node, "/etc/shadow")["debian"][1] == "*"
    assert (node / "/home/debian/.ssh/authorized_keys").read_text() == f"{KEY}\n"
    assert (node / "/etc/hostname").read_text() == "web-1\n"
    assert node.run("ebc-apply").stdout == "listed  grow the root\n"
    summary = node.run("ebc-apply", "--summary").stdout
    assert "verdict: degraded" in summary and "root" not in summary
    for name in ("debian", "azure.user", "disk"):
        assert f"{name} (1 SSH key, sudo without a password)" in summary


def test_a_password_expires_once_and_the_users_own_choice_stays(node):
    first, second = hash_with("first"), hash_with("second")
    text = f"""default-user = {{ enabled = true, name = "admin" }}
    users.admin = {{ create = false, password-hash = "{first}", expire-password = true }}
    users.old = {{ create = false, lock-password = true, expires = "1970-01-11" }}
    users.absent = {{ create = false, password-hash = "{first}" }}
    """
    assert "users.absent is skipped" in apply(node, text).stderr
    shadow = rows(node, "/etc/shadow")
    assert shadow["admin"][1:3] == [first, "0"] and "absent" not in shadow
    assert (shadow["old"][1], shadow["old"][7]) == ("!$6$old", "10")
    file = node / "/etc/shadow"
    file.write_text(file.read_text().replace(f"{first}:0", "$6$chosen:20000"))
    assert apply(node, text).stdout == ""
    apply(
        node,
        text.replace("first", "second").replace("lock-password = true", "lock-password = false"),
    )
    shadow = rows(node, "/etc/shadow")
    assert shadow["admin"][1:3] == [second, "0"] and shadow["old"][1] == "$6$old"


def test_groups_are_joined_without_leaving_any(node):
    text = """groups.staff.members = ["old", "new", "ghost"]
    users.new.extra-groups = ["docker", "adm", "new", "other"]
    users.other = {}
    """
    assert "there is no user ghost" in apply(node, text).stderr
    members = {name: set(row[3].split(",")) for name, row in rows(node, "/etc/group").items()}
    assert members["staff"] == members["adm"] == {"old", "new"}
    assert members["docker"] == members["other"] == {"new"}
    assert apply(node, text).stdout == ""
