"""`check`, `plan`, `convert` and the boot give one answer for the same user data."""

import json
import random

import pytest

from support import user_data
from support.node import USER_DATA, Node
from support.snapshot import snapshot

METAL = ("--variant", "metal")
QUICK = range(3)
SEEDS = [*QUICK, *(pytest.param(n, marks=pytest.mark.slow) for n in range(len(QUICK), 40))]
BY_A_PACKAGE = b"""#cloud-config
packages: [ssl-cert]
timezone: Europa/Oslo
write_files:
  - {path: /etc/later, owner: "root:ssl-cert"}
  - {path: /etc/now, owner: "daemon:daemon"}
"""


def image(folder, seed=None):
    made = Node(folder)
    for path, text in user_data.IMAGE.items():
        made.write(path, text)
    if seed is not None:
        made.write(USER_DATA, seed)
    return made


def plan(node, *files):
    """Return the plan without the names of its layers, or None if there is none."""
    done = node.ebc(*METAL, "plan", "--reveal", "--format=json", *files, code=None)
    return None if done.returncode else json.loads(done.stdout) | {"layers": None}


def boot(node):
    """Return the tree when logins open and at the end, or None if the boot fails."""
    if node.ebc(*METAL, code=None).returncode:
        return None
    node.run("ebc-apply")
    at_login = snapshot(node.root)
    node.run("ebc-apply", "--phase", "commands")
    return at_login, snapshot(node.root)


def assert_agreement(tmp_path, data, is_valid):
    (file := tmp_path / "user-data").write_bytes(data)
    plain, seeded = image(tmp_path / "plain"), image(tmp_path / "seeded", data)
    checked, converted = (plain.ebc(name, file, code=None) for name in ("check", "convert"))
    planned = plan(plain, file)
    assert planned == plan(seeded)
    trees = boot(seeded)
    verdicts = [not checked.returncode, not converted.returncode, bool(planned), bool(trees)]
    assert verdicts == [is_valid] * 4, checked.stderr
    if is_valid:
        assert boot(image(tmp_path / "converted", converted.stdout)) == trees
        paths = {entry["what"] for each in planned["sections"].values() for entry in each}
        made = trees[1].keys() - snapshot(plain.root).keys()
        assert {path for path in made if not path.endswith(("-", ".lock"))} <= paths  # useradd's.
    return planned, trees


@pytest.mark.as_root
@pytest.mark.parametrize("seed", SEEDS)
def test_generated_user_data(tmp_path, seed):
    is_faulty = seed % 3 == 2
    assert_agreement(tmp_path, user_data.generate(random.Random(seed), is_faulty), not is_faulty)


@pytest.mark.as_root
@pytest.mark.slow
def test_only_a_file_whose_owner_is_missing_waits_for_the_packages(tmp_path):
    planned, (at_login, _) = assert_agreement(tmp_path, BY_A_PACKAGE, True)
    assert [entry["what"] for entry in planned["sections"]["deferred paths"]] == ["/etc/later"]
    assert "/etc/now" in at_login and "/etc/later" not in at_login


def test_an_owner_that_never_comes_costs_only_the_ownership(node):
    given = "#cloud-config\nwrite_files: [{path: /a, owner: app, permissions: '4750'}]\nruncmd: [b]"
    done = node.run("ebc-apply", "--phase", "commands", "-", stdin=given)
    assert "/a is left to root" in done.stderr and "runcmd" in done.stdout
    assert (node / "/a").stat().st_mode & 0o7777 == 0o750
    given = 'settings.provision.files."/b" = { user = "app", defer = true }'
    assert "there is no user app" in node.ebc(*METAL, "plan", "-", stdin=given, code=1).stderr


def test_a_plan_reads_the_image_as_its_boot_would(tmp_path):
    node = image(tmp_path / "image")
    node.write("/local/user-data-defaults.toml", 'settings.platform.region = "north"')
    node.write("/var/lib/cloud/scripts/per-boot/a", "#!/bin/sh\n", 0o755)
    node.write("/etc/site.yaml", "## template: jinja\n#cloud-config\nfqdn: {{distro}}.{{region}}")
    shown = node.ebc(*METAL, "plan", "-", stdin="#include\nfile:///etc/site.yaml\n").stdout
    assert "+debian" in shown and "script per-boot/a" in shown
    converted = node.ebc("convert", "-", stdin="#!/bin/sh\ntrue\n").stdout
    assert "script per-boot/a" in node.ebc(*METAL, "plan", "-", stdin=converted).stdout
