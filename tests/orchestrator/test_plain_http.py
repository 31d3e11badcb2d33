"""Code and keys that come over plain http."""

import hashlib
import json

import pytest

from support import tls

HASH = f'hash = "sha256-{hashlib.sha256(b"true").hexdigest()}"'
APT, DNF = "packages.apt.sources.a", "packages.dnf.repos.a"
RISKY = {
    "commands.a.script": '{ source = "http://h.test/a" }',
    'files."/usr/local/bin/a".contents': '{ source = " HTTP://127.0.0.1@h.test/a" }',
    "users.a.ssh-import-ids": '["gh:a", "http://h.test/keys"]',
    "default-user.ssh-import-ids": '["http://h.test/keys"]',
    "fetch.ca-certificates": '[{ source = "http://h.test/ca" }]',
    "packages.install": '["http://h.test/a.rpm"]',
    "packages.apt.mirror": '[{ url = "http://m.test", key.source = "http://h.test/k" }]',
    f"{APT}.key": '{ source = "http://h.test/k" }',
    f"{APT}2": f'{{ key-id = "{"0" * 16}", keyserver = "hkp://h.test" }}',
    f"{APT}3.source": '"deb [trusted=yes] http://h.test ./"',
    DNF: '{ baseurl = "https://h.test", gpgkey = ["https://h.test/k", "http://h.test/k"] }',
    f"{DNF}2": '{ baseurl = "http://h.test", gpgcheck = false }',
    "luks.v": f'{{ device = "/dev/sdb", key-file = {{ source = "http://h.test/k", {HASH} }} }}',
}
SAFE = {
    "commands.a.script": f'{{ source = "http://h.test/a", {HASH} }}',
    "commands.b.script": '{ source = "http://127.0.0.1:8/a" }',
    "commands.c.script": '{ source = "https://h.test/a" }',
    APT: f'{{ source="deb http://h.test ./", key-id="{"0" * 40}", keyserver="hkp://h.test" }}',
    DNF: '{ baseurl = "http://h.test", gpgkey = "https://h.test/k" }',
}


def warnings(node, text):
    found = json.loads(node.ebc("check", "--format=json", "-", stdin=text).stdout)["warnings"]
    return [each["message"] for each in found if "plain http" in each["message"]]


def toml(settings):
    return "".join(f"settings.provision.{key} = {value}\n" for key, value in settings.items())


def test_check_warns_of_each_route(node):
    found = warnings(node, toml(RISKY))
    assert len(found) == len(RISKY)
    assert all(any(key.removesuffix(".source") in each for each in found) for key in RISKY)
    assert len(warnings(node, "#include\nhttp://h.test/a\nhttps://h.test/b\n")) == 1


def test_what_is_verified_gets_no_warning(node):
    assert warnings(node, toml(SAFE)) == []


@pytest.mark.parametrize("verification, code", [("", 1), (f", {HASH}", 0)])
def test_a_redirect_from_https_to_http_needs_a_hash(node, serve, tmp_path, verification, code):
    authority, context = tls.authority(tmp_path)
    plain = serve(lambda _: (200, "true"))
    secure = serve(lambda _: (302, "", {"Location": plain.url}), tls=context)
    settings = {
        "commands.a.script": f'{{ source = "{secure.url}"{verification} }}',
        "fetch.ca-certificates": json.dumps([authority]),
    }
    done = node.ebc("check", "--fetch", "-", stdin=toml(settings), code=code)
    assert ("from https to plain http" in done.stderr, len(plain.requests)) == (code, 1 - code)
