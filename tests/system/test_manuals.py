"""The packaged man pages and completions, in man and in real shells."""

import re
import tomllib

import pytest

from support.node import MARKER, REPOSITORY
from system.rig.rpms import NAME

COMMANDS = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["scripts"]
# Each prints the completions of `early-boot-config sta`, given the folder /usr/share.
SHELLS = {
    "bash": f"""
        . "$0/bash-completion/completions/{NAME}"
        COMP_WORDS=({NAME} sta) COMP_CWORD=1
        _early_boot_config_completion {NAME}; echo "${{COMPREPLY[@]}}"
    """,
    "fish": f"source $argv[1]/fish/vendor_completions.d/{NAME}.fish; complete -C '{NAME} sta'",
    "zsh": f"""
        compdef() {{ }}; _describe() {{ print -l ${{(P)3}} }}
        . "$0/zsh/site-functions/_{NAME}"
        words=({NAME} sta) CURRENT=2
        _early_boot_config_completion
    """,
}


@pytest.fixture(scope="module")
def share(repository, tmp_path_factory):
    root = tmp_path_factory.mktemp("manuals")
    repository.dnf(root, "install", "--setopt=tsflags=noscripts", f"{NAME}*")
    return root / "usr/share"


@pytest.mark.parametrize("command", COMMANDS)
def test_a_man_page_has_every_flag_of_the_help(node, share, command):
    page = node.run("man", "--warnings", "--manpath", share / "man", command, env={"LC_ALL": "C"})
    assert page.stderr == ""
    usage = node.run(command, "--help").stdout
    listed = [line.split()[0] for line in usage.splitlines() if line.startswith("  --")]
    listed += [f"{command} {name}" for name in re.findall(r"(?m)^  (\w+)  ", usage)]
    assert listed
    assert [each for each in listed if each not in page.stdout] == []


@pytest.mark.parametrize("shell", SHELLS)
def test_completing_starts_no_boot_run(node, share, tmp_path, shell):
    node.shell_provider("50-nothing", "true")
    done = node.run(shell, "-c", SHELLS[shell], share, env={"HOME": str(tmp_path)})
    assert done.stdout.startswith("status"), done.stderr
    assert not (node / MARKER).exists()
