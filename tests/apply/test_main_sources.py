"""`sources_list` and `disable_suites`, from a cloud-config to the image's own sources."""

import json

import pytest

from ebc_apply.commands import repositories
from ebc_core.schema.parsing import parse
from ebc_core.userdata.decode import decode

LIST, STANZAS = "/etc/apt/sources.list", "/etc/apt/sources.list.d/ubuntu.sources"
STANZA = "Types: deb\nURIs: {}\nSuites: {}\nComponents: main\n"
MAIN = STANZA.format("http://main", "noble noble-updates")
SECURITY = STANZA.format("http://security", "noble-security")
MIRROR = [{"arches": ["default"], "uri": "http://mine"}]
JINJA = (
    "## template:jinja\n{% for p in ['', '-a'] %}\ndeb {{mirror}} {{codename}}{{p}} x\n{% endfor %}"
)


@pytest.mark.parametrize(
    "apt, expected",
    [
        (
            {"disable_suites": ["updates", "$RELEASE-security"]},
            STANZA.format("http://main", "noble"),
        ),
        (
            {"sources_list": "deb $MIRROR $RELEASE main\ndeb $security ${codename}-security main"},
            "deb http://main noble main\ndeb http://security noble-security main\n",
        ),
        (
            {"sources_list": STANZA.format("$PRIMARY", "$RELEASE"), "primary": MIRROR},
            STANZA.format("http://mine", "noble"),
        ),
        (
            {"sources_list": JINJA, "primary": MIRROR, "disable_suites": ["release"]},
            "deb http://mine noble-a x\n",
        ),
        ({"sources_list": "deb a: b c", "preserve_sources_list": True}, MAIN + SECURITY),
    ],
)
def test_only_these_sources_are_left_in_force(node, apt, expected):
    node.write("/etc/os-release", "VERSION_CODENAME=noble\n")
    node.write(LIST, "# It has moved.\n")
    node.write(STANZAS, f"{MAIN}\n{SECURITY}")
    text = f"#cloud-config\n{json.dumps({'apt': apt, 'packages': ['a']})}"
    provision = parse(decode(text.encode(), "in")).provision
    for _ in range(2):
        repositories.write_apt(provision.packages.apt, provision.fetch)
        lines = ((node / LIST).read_text() + (node / STANZAS).read_text()).splitlines(True)
        assert "".join(line for line in lines if line.strip() and line[0] != "#") == expected


@pytest.mark.parametrize(
    "source, code",
    [
        ("deb [arch=arm64] https://a.test/b $RELEASE stable", 0),
        ("deb http://a.test/b c d", 1),
        ("deb https://a.test b c\ndeb $MIRROR b c", 1),
        ("deb [arch=arm64]http://a.test b c\ndeb https://a.test b c", 1),
    ],
)
def test_a_short_key_id_is_taken_only_where_https_guards_the_source_too(node, source, code):
    apt = {"sources": {"a": {"source": source, "keyid": "0EBFCD88"}}}
    said = node.ebc("check", "-", stdin=f"#cloud-config\napt: {json.dumps(apt)}", code=code).stderr
    assert ("give the whole fingerprint" in said) == bool(code)
