"""The examples in the README, the docs and examples/ work as written."""

import json
import re

import pytest

from ebc_core.schema.validation import validated
from ebc_core.settings.settings_json import Layer
from ebc_core.userdata.decode import decode
from support.node import BIN, REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text())


def test_the_readme_shows_what_make_run_and_plan_print(node, tmp_path):
    (tmp_path / ".venv").symlink_to(BIN.parent)
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    user_data = REPOSITORY / "examples/cloud-config/user-data.yaml"
    assert blocks("README.md", "yaml") == [user_data.read_text()]
    make = ("make", "--file", REPOSITORY / "Makefile", "--assume-old=.venv/.base", "run")
    ran = node.run(*make, cwd=tmp_path, env={"MAKEFLAGS": "", "MAKELEVEL": "0", "VENV": ".venv"})
    planned = node.run("sh", "-c", blocks("README.md", "sh")[1], cwd=tmp_path)
    for excerpt, done in zip(blocks("README.md", "text"), (ran, planned), strict=True):
        assert re.search(".*".join(map(re.escape, excerpt.split("  …\n"))), done.stdout, re.S)
    assert (tmp_path / "build/demo/etc/app.conf").read_text() == "port = 8080"
    by_hand = node.run("sh", "-c", ran.stdout.splitlines()[-1], cwd=tmp_path)
    assert "web-1" in by_hand.stdout


def test_all_user_data_is_valid_and_gives_no_warning(capfd):
    examples = {path.name: path.read_text() for path in REPOSITORY.glob("examples/**/*.toml")}
    examples |= {f"{p.name} {n}": text for p in PAGES for n, text in enumerate(blocks(p, "toml"))}
    assert len(examples) > 10
    for name, text in examples.items():
        assert validated([Layer(name, name, decode(text.encode(), name))])
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "page, printed",
    [
        ("apply.md", "/etc/app.conf"),
        ("commands.md", "package nginx"),
        ("network.md", "Address=192.0.2.7/24"),
        ("certificates.md", "green"),
        ("bootstrap.md", "wiped"),
    ],
)
@pytest.mark.slow
def test_the_walk_throughs(node, tmp_path, page, printed):
    """Only blocks that name a root. The others need a cloud, or a machine to spare."""
    (script,) = [text for text in blocks(f"docs/{page}", "sh") if "--root" in text]
    (tmp_path / "user-data.toml").write_text(blocks(f"docs/{page}", "toml")[0])
    done = node.run("sh", "-ec", script, cwd=tmp_path)
    assert printed in done.stdout + done.stderr


def test_the_shell_provider(node):
    script = blocks("docs/providers.md", "sh")[0]
    node.write(script.splitlines()[1].removeprefix("# "), script, 0o755)
    node.write("/etc/rack-number", "12\n")
    assert json.loads(node.ebc("show").stdout) == {"motd": "Rack 12"}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
            text = (page.parent / name if name else page).read_text()
            headings = re.findall(r"(?m)^#+ (.*)", text.lower())
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
            assert anchor in ("", *anchors), f"{page.name}: {name}#{anchor}"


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
