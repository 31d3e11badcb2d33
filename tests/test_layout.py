"""Each subject has one home, so that no two commands can disagree about it."""

import os
import re
import runpy

import pytest

from ebc_core import state
from ebc_core.settings import index
from ebc_providers.framework import first_boot
from support.credentials import KEY
from support.node import OK, REPOSITORY, USER_DATA

METAL = ("--variant", "metal")


def modules_that_match(pattern):
    paths = (path for path in REPOSITORY.glob("[!.]*/ebc_*/**/*.py"))
    found = (path for path in paths if re.search(pattern, path.read_text()))
    return {str(path.relative_to(REPOSITORY)) for path in found}


def test_one_module_names_the_stored_paths_and_one_calls_systemctl():
    stored = r'"/(var/lib|var/log|run)/early-boot-config'
    assert modules_that_match(stored) == {"core/ebc_core/state/table.py"}
    assert modules_that_match('"systemctl"') == {"core/ebc_core/runtime/systemd.py"}


def test_the_index_is_current():
    generator = runpy.run_path(str(REPOSITORY / "packaging/section_index.py"))
    assert generator["INDEX"].read_text() == generator["text"](), "run `make format`"


@pytest.mark.parametrize("script", ["stored_files_page.py", "settings_page.py"])
def test_a_generated_page_is_current(script):
    generator = runpy.run_path(str(REPOSITORY / "packaging" / script))
    assert generator["PAGE"].read_text() == generator["text"](), "run `make format`"


def test_every_stored_file_is_in_the_table_and_lives_as_long_as_it_says(node):
    def lifetimes():
        rows = [(path, lifetime) for path, lifetime, _ in state.TABLE]
        names = state.files_in(state.DIRECTORY)
        return {n: [life for path, life in rows if f"{n}/".startswith(path)] for n in names}

    node.dmi(product_uuid="1234")
    commands = 'commands.a = { run = ["true"], when = "early" }\ncommands.b.run = ["true"]'
    unit = 'units."a.service" = { enabled = true, contents = "[Install]\\nWantedBy=a.target" }'
    node.write(USER_DATA, f"settings.platform.name = 'a'\n[settings.provision]\n{commands}\n{unit}")
    node.ebc(*METAL, "boot")
    assert len(lifetimes()) > 10 and all(len(each) == 1 for each in lifetimes().values())
    for command, left in (("reset", {state.SEAL, state.NOTHING}), ("seal", {state.NOTHING})):
        node.ebc(command)
        assert {lifetime for (lifetime,) in lifetimes().values()} == left


def test_seal_finds_every_key_that_the_summary_counts(node):
    node.write("/etc/passwd", f"al:x:{os.getuid()}:{os.getgid()}::/home/al:/bin/sh\n")
    node.write("/etc/ssh/sshd_config", "Include /etc/ssh/conf.d/*.conf\n")
    node.write("/etc/ssh/conf.d/a.conf", "AuthorizedKeysFile /etc/ssh/keys/%u\n")
    node.write("/etc/ssh/conf.d/b.conf", "Match User al\n  AuthorizedKeysFile /etc/ssh/more/%u\n")
    node.write("/etc/ssh/keys/al", f"{KEY}\n")
    node.write("/etc/ssh/more/al", f"{KEY} too\n")
    assert "al (1 SSH key)" in node.run("ebc-apply", "--summary").stdout
    assert node.ebc("seal", "--dry-run", code=1).stdout.count("SSH key  al: SHA256:") == 2


@pytest.mark.parametrize(
    "key", sorted(set(index.SECTION_OF) - {"network", "ntp", "hosts", "hostname"})
)
def test_any_setting_outside_provision_is_noticed(node, key):
    error = node.ebc("check", "--strict", "-", stdin=f"settings.{key}.a = 1", code=1).stderr
    assert f"did you mean settings.provision.{key}?" in error


def test_status_the_summary_and_the_check_in_agree(node):
    def verdicts():
        status = node.ebc("status", code=None).stdout.splitlines()[0]
        assert f"verdict: {status}" in node.run("ebc-apply", "--summary").stdout
        return status, first_boot.failure()

    node.write(USER_DATA, OK)
    node.ebc(*METAL)
    status, check_in = verdicts()
    assert status == "failed: the files phase has not run" and "files" in check_in
    node.run("ebc-apply")
    assert verdicts() == ("ok", None)
    node.write(USER_DATA, "settings.oops = ")
    node.ebc(*METAL, code=1)
    assert verdicts() == ("failed: the gather has failed", None)  # The first boot did succeed.
