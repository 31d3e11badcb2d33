"""The examples of commands and providers work as written."""

import json

import pytest

from support.manual import blocks


def test_the_shell_provider(node):
    script = blocks("docs/providers.md", "sh")[0]
    node.write(script.splitlines()[1].removeprefix("# "), script, 0o755)
    node.write("/etc/rack-number", "12\n")
    assert json.loads(node.ebc("show").stdout) == {"motd": "Rack 12"}


def test_the_provider_that_passes_on_any_user_data(node):
    script = blocks("docs/providers.md", "sh")[1]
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


@pytest.mark.parametrize("page", ["check.md", "plan.md"])
def test_the_pages_show_what_is_printed(node, tmp_path, page):
    (tmp_path / "user-data.yaml").write_text(blocks(f"docs/{page}", "yaml")[0])
    command = blocks(f"docs/{page}", "sh")[0]
    done = node.run("sh", "-c", f"exec 2>&1\n{command}", cwd=tmp_path, code=None)
    assert done.stdout == blocks(f"docs/{page}", "text")[0]
