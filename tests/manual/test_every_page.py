"""Every page has valid user data, flags that exist, and links that lead somewhere."""

import re
from functools import cache

import pytest

from ebc_core.schema.validation import validated
from ebc_core.settings.settings_json import Layer
from ebc_core.userdata.decode import decode
from support.manual import PAGES, blocks
from support.node import REPOSITORY

KUBEADM = REPOSITORY / "examples/kubeadm"
OUR_COMMAND = r"\b(early-boot-config|ebc-(?:publish|apply|cluster)) ([^|&;#\n]*)"


def layer(name, text):
    return Layer(name, name, decode(text.encode(), name))


def test_all_user_data_is_valid_and_gives_no_warning(capfd):
    stacks = [
        [layer(f"{page.relative_to(REPOSITORY)}, block {number}", text)]
        for page in PAGES
        for number, text in enumerate(blocks(page, "toml"), 1)
    ]
    for path in REPOSITORY.glob("examples/**/*.toml"):
        below = [KUBEADM / "server.toml"] if path == KUBEADM / "virtual-address.toml" else []
        stacks.append([layer(each.name, each.read_text()) for each in (*below, path)])
    assert len(stacks) > 10
    for layers in stacks:
        assert validated(layers)
    assert capfd.readouterr().err == ""


@pytest.mark.slow
def test_every_flag_in_a_command_exists(node):
    @cache
    def help_of(*command):
        return node.run(*command, "--help").stdout

    scripts = [(page, text) for page in PAGES for text in blocks(page, "sh")]
    for page, script in scripts:
        for program, rest in re.findall(OUR_COMMAND, script.replace("\\\n", " ")):
            # Quoted text, and all that follows `--`, is for another program.
            command, words = [program], re.sub(r"'[^']*'| -- .*", "", rest).split()
            known = help_of(program)
            for word in words:
                if re.search(rf"(?ms)^Commands:$.*^  {re.escape(word)} ", help_of(*command)):
                    command.append(word)
                    known += help_of(*command)
            for flag in re.findall(r"(?<!\S)--[a-z-]+", " ".join(words)):
                assert re.search(rf"{flag}(?![\w-])", known), f"{page.name}: {command} {flag}"


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.is_file() or anchor not in ("", *anchors(target)):
                broken.append(f"{page.relative_to(REPOSITORY)}: {name}#{anchor}")
    assert broken == []


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose.lower())
    return [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
