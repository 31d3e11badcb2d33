"""The examples for files, commands and the network work as written."""

import pytest

from support.manual import blocks


@pytest.mark.parametrize(
    "page, printed",
    [
        ("apply.md", "/etc/app.conf"),
        ("commands.md", "package nginx"),
        ("network.md", "Address=192.0.2.7/24"),
    ],
)
@pytest.mark.slow
def test_the_walk_throughs(node, tmp_path, page, printed):
    """Only blocks that name a root. The others need a cloud, or a machine to spare."""
    (script,) = [text for text in blocks(f"docs/{page}", "sh") if "--root" in text]
    (tmp_path / "user-data.toml").write_text(blocks(f"docs/{page}", "toml")[0])
    done = node.run("sh", "-ec", script, cwd=tmp_path)
    assert printed in done.stdout + done.stderr
