"""What sshd is told, and where keys go, on images with their own sshd_config."""

import os
import subprocess

import pytest

from support.credentials import KEY

MAIN = "/etc/ssh/sshd_config"
INCLUDE, DROP_IN = f"Include {MAIN}.d/*.conf\n", f"{MAIN}.d/00-early-boot-config.conf"
PASSWORD, KEYBOARD = "PasswordAuthentication no\n", "KbdInteractiveAuthentication no\n"


@pytest.mark.parametrize(
    "theirs, on_top",
    [("PasswordAuthentication yes", PASSWORD), ("ChallengeResponseAuthentication yes", KEYBOARD)],
)
def test_an_earlier_drop_in_does_not_win(node, apply, theirs, on_top):
    node.write(MAIN, INCLUDE)
    base = node.write(f"{MAIN}.d/00-base.conf", theirs)
    apply("ssh.password-login = false")
    assert (node / MAIN).read_text().splitlines(keepends=True)[1] == on_top
    assert apply("ssh.password-login = false").stdout == ""
    base.unlink()
    apply("ssh.password-login = false")
    assert (node / MAIN).read_text() == INCLUDE


@pytest.mark.parametrize(
    "image, more, expected",
    [
        ("", "", PASSWORD + KEYBOARD),
        ("Match User a\nAuthenticationMethods publickey,keyboard-interactive", "", PASSWORD),
        ("AuthenticationMethods publickey,password", "", KEYBOARD),
        ("", f'files."{MAIN}.d/60-own.conf".contents = "PasswordAuthentication yes"', KEYBOARD),
    ],
)
def test_passwords_are_off_unless_asked_for(node, apply, image, more, expected):
    node.write(MAIN, INCLUDE + image)
    apply(f'ssh.password-login = "if-asked"\n{more}')
    assert (node / DROP_IN).read_text() == expected


@pytest.mark.parametrize(
    "patterns, path",
    [
        ("/etc/ssh/keys/%u", "/etc/ssh/keys/ops"),
        ("/etc/ssh/everyones %h/.keys/all", "/home/ops/.keys/all"),
        ("/etc/ssh/keys/%u .ssh/authorized_keys", "/home/ops/.ssh/authorized_keys"),
        ("/etc/ssh/everyones", "/home/ops/.ssh/authorized_keys"),
    ],
)
def test_keys_go_where_sshd_looks_for_that_user_alone(node, apply, patterns, path):
    node.write("/etc/passwd", f"ops:x:{os.getuid()}:{os.getgid()}::/home/ops:/bin/sh\n")
    node.write(MAIN, f"AuthorizedKeysFile {patterns}\n")
    for keys, text in ((f'"{KEY}"', f"{KEY}\n"), ("", "")):
        apply(f"users.ops.ssh-authorized-keys = [{keys}]")
        assert (node / path).read_text() == text
    assert not (node / "/etc/ssh/everyones").exists()


@pytest.mark.parametrize("options", ["-t ed25519", "-t ecdsa -m PEM", "-t ecdsa -m PKCS8"])
def test_check_refuses_a_host_key_that_sshd_cannot_load(node, tmp_path, options):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-N", "", "-f", key, *options.split()], check=True)
    whole = key.read_text().splitlines()
    subprocess.run(
        ["ssh-keygen", "-qp", "-a1", "-N", "secret", "-f", key, *options.split()[2:]], check=True
    )
    for style, lines, fault in (
        ("|", whole, ""),
        (">", whole, "line of its own"),
        ("|", whole[:2] + whole[3:], "cut short"),
        ("|", key.read_text().splitlines(), "passphrase"),
    ):
        text = f"#cloud-config\nssh_keys:\n  {options.split()[1]}_private: {style}\n"
        text += "".join(f"    {line}\n" for line in lines)
        assert fault in node.ebc("check", "-", stdin=text, code=int(bool(fault))).stderr
