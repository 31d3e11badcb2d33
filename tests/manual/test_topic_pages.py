"""The examples on the pages about files, logins, the network, disks and commands work."""

import pytest

from support.manual import blocks
from support.network import NETWORK_MANAGER, add_manager, rendered


@pytest.mark.parametrize(
    "page, printed",
    [
        ("files.md", "/etc/app.conf"),
        ("commands.md", "package nginx"),
        ("network.md", "Address=192.0.2.7/24"),
    ],
)
@pytest.mark.slow
def test_the_walk_throughs(node, tmp_path, page, printed):
    """Only blocks that name a root. The others need a cloud, or a machine to spare."""
    (script,) = [text for text in blocks(f"docs/reference/{page}", "sh") if "--root" in text]
    (tmp_path / "user-data.toml").write_text(blocks(f"docs/reference/{page}", "toml")[0])
    done = node.run("sh", "-ec", script, cwd=tmp_path)
    assert printed in done.stdout + done.stderr


@pytest.mark.parametrize(
    "page, printed", [("disks.md", "/dev/mapper/vault"), ("access.md", "logins")]
)
def test_the_commands_for_a_running_machine(node, tmp_path, page, printed):
    """The node's environment names a scratch root, which takes the place of sudo."""
    (script,) = blocks(f"docs/reference/{page}", "sh")
    (tmp_path / "user-data.toml").write_text(blocks(f"docs/reference/{page}", "toml")[0])
    assert printed in node.run(*script.split()[1:], cwd=tmp_path).stdout


def test_the_wifi_example_needs_only_network_manager(node):
    add_manager(node, NETWORK_MANAGER)
    (example,) = [text for text in blocks("docs/reference/network.md", "toml") if "wifis" in text]
    node.run("ebc-apply", "--phase", "network", "-", stdin=example)
    assert "ssid=home\n" in rendered(node)["wlan0.nmconnection"]
