"""The README, the tutorial, the recipes and the other guides work as written."""

import json
import re
import tarfile

import pycdlib
import pytest

from support.instances import KEYS, SEED, Machine, key
from support.keys import IDENTITIES, SIGNERS, tool
from support.manual import blocks
from support.node import BIN, REPOSITORY

TUTORIAL, RECIPES, RECOVERY = (f"docs/{name}.md" for name in ("tutorial", "recipes", "recovery"))
SITE = "/etc/early-boot-config/user-data.d"


def block(page, language, word):
    (found,) = (each for each in blocks(page, language) if word in each)
    return found


@pytest.fixture
def home(tmp_path):
    """The reader's folder, with an SSH key."""
    (tmp_path / "home/.ssh").mkdir(parents=True)
    (tmp_path / "home/.ssh/id_ed25519.pub").write_text(key("reader"))
    return tmp_path / "home"


@pytest.fixture
def follow(node, home):
    """Run the block of a page that holds a word. The scratch root takes the place of sudo."""
    node.tool("sudo", 'exec "$@"')

    def run(page, word, **options):
        script = block(page, "sh", word)
        return node.run("sh", "-euc", script, cwd=home, env={"HOME": str(home)}, **options)

    return run


@pytest.fixture
def machine(node):
    made = Machine(node)
    node.link_providers(*(each.name for each in REPOSITORY.glob("data-providers.d/nocloud/*")))
    return made


def insert(machine, seed):
    """Put a disc's files where a boot mounts them."""
    machine.eject()
    (machine.node / SEED).mkdir(parents=True)
    (disc := pycdlib.PyCdlib()).open(str(seed))
    for name in next(disc.walk(rr_path="/"))[2]:
        disc.get_file_from_iso(str(machine.node / SEED / name), rr_path=f"/{name}")
    disc.close()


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


@pytest.mark.slow
@pytest.mark.as_root
@pytest.mark.parametrize("language", ["toml", "yaml"])
def test_the_tutorial_delivers_its_secret_and_then_another(machine, home, follow, language):
    node, passwords = machine.node, machine.node / "/etc/nginx/passwords"
    node.write("/etc/group", machine.read("/etc/group") + "www-data:x:33:\n")
    follow(TUTORIAL, "age-keygen")
    assert f"{IDENTITIES}/fleet" in block(TUTORIAL, "sh", "virt-customize")
    node.write(f"{IDENTITIES}/fleet", (home / "fleet.key").read_text(), 0o600)
    user_data, secret = blocks(TUTORIAL, language)
    (home / "user-data").write_text(user_data)
    (home / "secret").write_text(secret.replace("content", "contnet"))
    assert "secret, line" in follow(TUTORIAL, "check --strict", code=1).stderr
    for password in ("change-me", "changed-it"):
        (home / "secret").write_text(secret.replace("change-me", password))
        follow(TUTORIAL, "check --strict")
        assert "warn" not in follow(TUTORIAL, "ebc-publish iso").stderr
        assert password.encode() not in (home / "seed.iso").read_bytes()
        insert(machine, home / "seed.iso")
        assert "install package nginx" in machine.run().stdout
        assert passwords.read_text() == f"admin:{{PLAIN}}{password}\n"
    assert (passwords.stat().st_mode & 0o777, passwords.stat().st_gid) == (0o640, 33)
    assert "/etc/nginx/passwords;" in machine.read("/etc/nginx/conf.d/login.conf")
    assert machine.read("/var/www/html/index.html") == "Hello\n"
    assert key("reader") in machine.read(KEYS) and machine.read("/etc/hostname") == "web-1\n"
    node.ebc("status", "--wait")


def test_the_recipes_cloud_configs_are_valid(node):
    configs = [each for each in blocks(RECIPES, "yaml") if each.startswith("#cloud-config")]
    assert len(configs) == 2
    for text in configs:
        node.ebc("check", "--strict", "-", stdin=text)


@pytest.mark.slow
def test_the_seed_for_libvirt_gives_an_address_a_name_and_a_key(machine, home, follow):
    (home / "network.yaml").write_text(block(RECIPES, "yaml", "ethernets"))
    (home / "user-data.yaml").write_text("#cloud-config\nruncmd: [id]\n")
    follow(RECIPES, "ebc-publish iso")
    insert(machine, home / "seed.iso")
    machine.run()
    files = (machine.node / "/etc/systemd/network").glob("*.network")
    assert any("Address=192.168.122.10/24" in each.read_text() for each in files)
    assert key("reader") in machine.read(KEYS) and machine.read("/etc/hostname") == "web-1\n"


@pytest.mark.slow
def test_a_failed_boot_is_reported_collected_and_repaired(machine, home, follow, serve):
    fleet = serve(lambda request: (204, ""))
    report = block(RECOVERY, "toml", "report").replace("https://fleet.example.com", fleet.url)
    machine.node.write(f"{SITE}/50-report.toml", report, 0o600)
    machine.node.ebc("check", "--strict", "-", stdin=report)
    machine.seed("i-7", "owner", more="packages: [\n")
    machine.run(code=1)
    assert key("owner") in machine.read(KEYS)
    assert "YAML error" in follow(RECOVERY, "sudo early-boot-config status", code=1).stdout
    follow(RECOVERY, "collect")
    with tarfile.open(home / "report.tar.gz") as archive:
        assert any(b"YAML error" in archive.extractfile(each).read() for each in archive)
    machine.seed("i-7", "owner")
    follow(RECOVERY, "rerun")
    heard = [(each.path, json.loads(each.body)["verdict"]) for each in fleet.requests]
    assert heard == [("/boots/i-7", "safe mode"), ("/boots/i-7", "ok")]


@pytest.mark.slow
def test_an_image_with_signers_takes_only_what_the_guide_signs(machine, home, follow):
    tool("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "ops")
    machine.seed("i-7", "owner")
    (home / "user-data.yaml").write_text(machine.read(f"{SEED}/user-data"))
    follow("docs/secrets.md", "--sign ops")
    machine.node.write(SIGNERS, (home / "allowed-signers").read_text())
    machine.run(code=1)
    assert key("owner") not in machine.read(KEYS)
    machine.node.write(f"{SEED}/user-data", (home / "user-data.signed").read_text())
    machine.run()
    assert key("owner") in machine.read(KEYS)


@pytest.mark.slow
@pytest.mark.as_root
def test_sealing_removes_the_builds_login(machine):
    node = machine.node
    node.write("/etc/passwd", machine.read("/etc/passwd") + "packer:x:1500:1500::/home/p:/bin/sh\n")
    machine.seed("i-7", "builder")
    machine.run()
    machine.take_identity()
    # The page ends with a power-off, which must never reach this machine's systemd.
    script = block("docs/images.md", "sh", "seal").replace(" && systemctl poweroff", "")
    assert "systemctl" not in script
    node.tool("sudo", 'exec "$@"')
    node.run("sh", "-euc", script)
    assert "packer" not in machine.read("/etc/passwd") and machine.read(KEYS) == ""
    assert machine.read("/etc/machine-id") == ""
