"""Every page has valid user data, and links that lead somewhere."""

import re

from ebc_core.schema.validation import validated
from ebc_core.settings.settings_json import Layer
from ebc_core.userdata.decode import decode
from support.manual import PAGES, blocks
from support.node import REPOSITORY


def test_all_user_data_is_valid_and_gives_no_warning(capfd):
    examples = {path.name: path.read_text() for path in REPOSITORY.glob("examples/**/*.toml")}
    examples |= {f"{p.name} {n}": text for p in PAGES for n, text in enumerate(blocks(p, "toml"))}
    assert len(examples) > 10
    for name, text in examples.items():
        assert validated([Layer(name, name, decode(text.encode(), name))])
    assert capfd.readouterr().err == ""


def test_every_link_leads_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
            text = (page.parent / name if name else page).read_text()
            headings = re.findall(r"(?m)^#+ (.*)", text.lower())
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
            assert anchor in ("", *anchors), f"{page.name}: {name}#{anchor}"
