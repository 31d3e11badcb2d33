"""What `show` and `plan` hide from a person who has not asked for secrets."""

import os
import pty

import pytest

from ebc_cli.masking import masked_line
from support.node import USER_DATA

SETTINGS = """[settings]
motd = "Welcome"
other.bootstrap.config = "discovery: CANARY"
other.text = "a\\nCANARY"
other.options = "-v -u app:CANARY"
other.dsn = "db=app:CANARY@tcp(db.test)/a"
other.dbpass = "CANARY"
"""
FILE = """#cloud-config
write_files:
  - path: /etc/app.yaml
    content: |
      password: |
        CANARY
      tokens:
      - CANARY
      port: 80
      run --secret \\
        CANARY
      chpasswd <<END
      root:CANARY
      END
      last: 1
"""


def on_a_terminal(node, *arguments):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal:
        node.ebc("--variant", "metal", "show", *arguments, stdout=theirs)
        shown = terminal.read(1 << 16).decode()
        os.close(theirs)
        return shown


def test_show_hides_secrets_on_a_terminal_and_with_explain(node):
    node.write(USER_DATA, SETTINGS)
    explained = node.ebc("--variant", "metal", "show", "--explain").stdout
    for shown in (on_a_terminal(node), explained):
        assert "CANARY" not in shown and "Welcome" in shown
    assert on_a_terminal(node, "other.dbpass").strip() == '"<hidden>"'
    assert on_a_terminal(node, "--reveal").count("CANARY") == 5
    assert node.ebc("--variant", "metal", "show").stdout.count("CANARY") == 5


def test_plan_hides_a_secret_that_goes_on_over_later_lines(node):
    shown = node.ebc("--variant", "metal", "plan", "-", stdin=FILE).stdout
    assert "CANARY" not in shown and "+port: 80" in shown and "+last: 1" in shown


@pytest.mark.parametrize(
    "line",
    [
        "DSN=app:CANARY@tcp(db.test:3306)/app",
        'dsn: "app:CAN@CANARY@db.test/app"',
        "curl -u a:CANARY https://a.test",
        "curl -fsSu 'a:my CANARY' a.test",
        "curl --user=a:CANARY a.test",
        '["curl", "-u", "a:CANARY"]',
        "mysql -uroot -pCANARY",
        "docker login -u a -p CANARY",
        "redis-cli -a CANARY ping",
        "sshpass -p CANARY ssh a.test",
        "requirepass CANARY",
        "bindpw CANARY",
        "rocommunity CANARY",
        "CREATE USER a IDENTIFIED BY 'CANARY';",
    ],
)
def test_logins_in_a_line_are_hidden(line):
    assert "CANARY" not in masked_line(line)


@pytest.mark.parametrize(
    "line",
    ["docker run -u 1000:1000 -p 80:80 a:1@sha256:ab", "git clone git@a.test:b", "mkdir -p /a"],
)
def test_lines_that_only_look_alike_are_shown(line):
    assert masked_line(line) == line
