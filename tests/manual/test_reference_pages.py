"""The examples of commands and providers work as written."""

import json
import re

import pytest

from support.manual import blocks
from support.node import REPOSITORY


def test_the_shell_provider(node):
    script = blocks("docs/reference/providers.md", "sh")[0]
    node.write(script.splitlines()[1].removeprefix("# "), script, 0o755)
    node.write("/etc/rack-number", "12\n")
    assert json.loads(node.ebc("show").stdout) == {"motd": "Rack 12"}


@pytest.mark.slow
def test_the_provider_that_passes_on_any_user_data(node):
    script = blocks("docs/reference/providers.md", "sh")[1]
    node.write(script.splitlines()[1].removeprefix("# "), script, 0o755)
    image = {"provision": {"required-providers": ["site"], "users": {"image": {}}}}
    node.shell_provider("10-image", f"echo '{json.dumps({'json': image})}'")
    with node.start("early-boot-config") as boot:
        assert "waiting for" in boot.stderr.readline()
        node.write("/run/site/draft", "#cloud-config\ntimezone: UTC\n").rename(
            node / "/run/site/user-data"
        )
        assert boot.wait(60) == 0, boot.stderr.read()
    assert node.settings()["provision"]["timezone"] == "UTC"
    node.write("/run/site/user-data", "settings.provision.users.image = false")
    assert "image" not in json.loads(node.ebc("show").stdout)["provision"]["users"]
    node.write("/run/site/user-data", "#cloud-config\nzypper: {repos: [a]}")
    assert "zypper is not supported" in node.ebc(code=1).stderr
    node.write("/run/site/user-data", "")
    assert "site gave no data" in node.ebc(code=1).stderr


@pytest.mark.parametrize("number", [0, 1], ids=["check", "plan"])
def test_the_page_shows_what_is_printed(node, tmp_path, number):
    given, command, printed = (
        blocks("docs/reference/cli.md", language)[number] for language in ("yaml", "sh", "text")
    )
    (tmp_path / "user-data.yaml").write_text(given)
    done = node.run("sh", "-c", f"exec 2>&1\n{command}", cwd=tmp_path, code=None)
    assert done.stdout == printed


@pytest.mark.slow
def test_the_commands_that_write_discs_and_embed_butanes_files(node, tmp_path):
    (tmp_path / "user-data.yaml").write_text(blocks("docs/reference/cloud-init.md", "yaml")[0])
    (tmp_path / "motd").write_text("hi")
    files = "storage: {files: [{path: /etc/motd, contents: {local: motd}}]}"
    (tmp_path / "node.bu").write_text(f"variant: fcos\nversion: 1.5.0\n{files}\n")
    for page in ("publish", "ignition"):
        node.run("sh", "-ec", blocks(f"docs/reference/{page}.md", "sh")[-1], cwd=tmp_path)
    assert b"USER_DATA" in (tmp_path / "user-data.iso").read_bytes()
    assert b"web-1" in (tmp_path / "seed.iso").read_bytes()
    (file,) = json.loads((tmp_path / "node.ign").read_text())["storage"]["files"]
    assert file["contents"]["source"].startswith("data:")


def test_the_table_of_platforms_has_every_variant():
    page = (REPOSITORY / "docs/reference/platforms.md").read_text()
    variants = {path.name for path in (REPOSITORY / "data-providers.d").iterdir()}
    assert set(re.findall(r"(?m)^\| `([\w-]+)`", page)) == variants - {"generic"}
