"""From a cloud-config to the files of apt and dnf: keys, mirrors, shared files and logins."""

import base64
import hashlib
import json

import pytest

from ebc_apply.commands import repositories
from ebc_core.schema.parsing import parse
from ebc_core.userdata.decode import decode
from ebc_providers.framework import vendor_settings
from support.servers import site

PACKET = b"\x99\x00\x05\x04test"
FINGERPRINT = hashlib.sha1(PACKET).hexdigest()
ARMOUR = "-----{} PGP PUBLIC KEY BLOCK-----\n"
KEY = f"{ARMOUR.format('BEGIN')}\n{base64.b64encode(PACKET).decode()}\n{ARMOUR.format('END')}"
LISTS = "/etc/apt/sources.list.d"
DISTRIBUTION = "/usr/share/keyrings/debian.gpg"
STANZA = "Types: deb\nURIs: {}\nSuites: {}\nComponents: main\nSigned-By: {}\n"
A = "/etc/apt/keyrings/a.gpg"


def image_sources(url="http://deb.test", key=DISTRIBUTION, security=None):
    second = security or (url, key)
    return "\n".join(
        [STANZA.format(url, "trixie", key), STANZA.format(second[0], "trixie-security", second[1])]
    )


@pytest.fixture(autouse=True)
def image(node, monkeypatch):
    node.write("/etc/os-release", "VERSION_CODENAME=trixie\n")
    node.write(f"{LISTS}/debian.sources", image_sources())
    node.tool("dpkg", "echo arm64")
    monkeypatch.setenv("PATH", node.env["PATH"])


def document(**config):
    return f"#cloud-config\n{json.dumps(config)}"


def write(failures=None, **config):
    provision = parse(decode(document(**config).encode(), "in")).provision
    repositories.write_apt(provision.packages.apt, provision.fetch, failures)
    repositories.write_dnf(provision.packages.dnf)


def lines(path):
    return [line for line in path.read_text().splitlines() if line and line[0] != "#"]


@pytest.mark.parametrize(
    "source, expected",
    [
        ("deb http://r x y", f"deb [signed-by={A}] http://r x y"),
        ("deb-src [ arch=a ] http://r ./", f"deb-src [arch=a signed-by={A}] http://r ./"),
        ("deb [signed-by=$KEY_FILE] http://r x y", f"deb [signed-by={A}] http://r x y"),
        ("deb [signed-by=/etc/apt/trusted.gpg.d/a.gpg] r: ./", f"deb [signed-by={A}] r: ./"),
        ("deb $MIRROR trixie x", f"deb [signed-by={DISTRIBUTION}] http://deb.test trixie x"),
        ("Types: deb\nURIs: r:\nSuites: ./", f"Types: deb\nURIs: r:\nSuites: ./\nSigned-By: {A}"),
    ],
)
def test_a_key_is_trusted_for_its_own_source_only(node, source, expected):
    write(apt={"sources": {"a": {"source": source, "key": KEY}}})
    (written,) = (node / LISTS).glob("a.*")
    assert lines(written) == expected.split("\n")
    assert (node / A).read_bytes() == PACKET and not (node / "/etc/apt/trusted.gpg.d").exists()


def test_an_image_that_does_not_name_its_release_takes_a_source(node):
    node.write("/etc/os-release", "ID=debian\n")
    write(apt={"sources": {"a": {"source": "deb r: ./", "key": KEY}}})
    assert lines(node / f"{LISTS}/a.list") == [f"deb [signed-by={A}] r: ./"]


def test_the_entries_for_one_url_name_the_same_keys(node):
    sources = {
        "a": {"source": "deb http://r x y", "key": KEY},
        "b": {"source": "deb http://r/ x z", "key": KEY},
        "c": {"source": "deb-src http://r x y\ndeb http://other x y"},
    }
    write(apt={"sources": sources})
    both = f"[signed-by={A},/etc/apt/keyrings/b.gpg]"
    assert lines(node / f"{LISTS}/b.list") == [f"deb {both} http://r/ x z"]
    assert lines(node / f"{LISTS}/c.list") == [
        f"deb-src {both} http://r x y",
        "deb http://other x y",
    ]


def test_a_keyserver_with_a_path_is_the_keys_url_and_a_wrong_key_costs_one_source(node, serve):
    url = serve(site({"/linux/gpg": KEY})).url + "/linux/gpg"
    ids = {"wrong": "0" * 40, "a": FINGERPRINT}
    sources = {n: {"source": f"deb {n}: ./", "keyid": i, "keyserver": url} for n, i in ids.items()}
    write(failures := [], apt={"sources": sources})
    assert (node / A).read_bytes() == PACKET and not (node / f"{LISTS}/wrong.list").exists()
    assert ["wrong: the keyserver gave 0 keys" in str(each) for each in failures] == [True]


@pytest.mark.parametrize("key_id", ["0EBFCD88", "0x0EBF CD88", "0123456789ABCDE"])
def test_a_short_key_id_is_refused_but_costs_a_vendor_only_its_entry(node, key_id):
    text = document(apt={"sources": {"a": {"keyid": key_id}}}, locale="C")
    assert "give the whole fingerprint" in node.ebc("check", "-", stdin=text, code=1).stderr
    settings = decode(text.encode(), "in")
    assert parse(settings).provision.packages.apt.sources["a"].key_id == key_id  # As if stored.
    kept = vendor_settings.usable(settings, {}, "vendor")["provision"]
    assert kept["locale"] == "C" and "apt" not in kept["packages"]


def mirror(name, *arches, **fields):
    return {"uri": f"http://{name}", "arches": list(arches), **fields}


OURS = "/etc/apt/keyrings/early-boot-config-{}.gpg"


@pytest.mark.parametrize(
    "apt, expected",
    [
        ({"primary": [mirror("s", "s390x")]}, image_sources()),
        ({"primary": [mirror("d", "default"), mirror("a", "arm64")]}, image_sources("http://a")),
        ({"primary": [mirror("s", "s390x"), mirror("d", "default")]}, image_sources("http://d")),
        (
            {"primary": [mirror("d", "default")], "security": [mirror("s", "s390x", key=KEY)]},
            image_sources("http://d"),
        ),
        (
            {"primary": [mirror("d", "default", key=KEY)]},
            image_sources(
                "http://d", OURS.format("mirror"), ("http://d", OURS.format("security-mirror"))
            ),
        ),
        (
            {"security": [mirror("a", "arm64", key=KEY)]},
            image_sources(security=("http://a", OURS.format("security-mirror"))),
        ),
    ],
)
def test_the_mirror_for_this_architecture_is_used_with_its_key(node, apt, expected):
    write(apt=apt)
    assert (node / f"{LISTS}/debian.sources").read_text() == expected
    assert not (node / "/etc/apt/trusted.gpg.d").exists()


@pytest.mark.parametrize("append, expected", [(True, ["image", "one", "two"]), (False, ["two"])])
def test_append_keeps_or_replaces_what_came_before(node, append, expected):
    path = node.write(f"{LISTS}/shared.list", "deb image: ./\n")
    for second in ("withdrawn", "two"):
        sources = {
            "shared.list": {"source": "deb one: ./"},
            "b": {"source": f"deb {second}: ./", "filename": "shared", "append": append},
        }
        write(apt={"sources": sources})
    assert lines(path) == [f"deb {name}: ./" for name in expected]


@pytest.mark.parametrize(
    "url, mode",
    [
        ("https://user:pw@r.test/x", 0o600),
        ("https://token@r.test/x", 0o600),
        ("https://r.test/x?auth_token=abc", 0o600),
        ("https://r.test/Zk3vQ9xLm2Pw8RtY/deb", 0o600),
        ("https://r.test/0b6f3c1e-52aa-4c0d-9e77-1f2a3b4c5d6e/deb", 0o600),
        ("https://r.test/metalink?repo=updates-released-f40&arch=x86_64", 0o644),
        ("https://r.test/core:/stable:/v1.30/deb/", 0o644),
    ],
)
def test_only_root_reads_a_file_with_a_login_or_a_token(node, url, mode):
    apt = {"sources": {"a": {"source": f"deb {url} ./"}}, "mirror": url, "proxy": url}
    write(apt=apt, yum_repos={"my repo": {"baseurl": url}})
    names = [f"{LISTS}/a.list", f"{LISTS}/debian.sources", "/etc/yum.repos.d/my-repo.repo"]
    names.append("/etc/apt/apt.conf.d/94early-boot-config")
    assert {(node / name).stat().st_mode & 0o777 for name in names} == {mode}
    assert lines(node / names[2])[0] == "[my-repo]"
