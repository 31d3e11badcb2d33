"""Targets that read user data. None follows a reference to the network."""

import base64
import gzip
import hashlib
import json
import shlex
from urllib.parse import quote

from ebc_core.schema import validation
from ebc_core.settings import settings_json
from ebc_core.userdata.decode import decode
from ebc_core.userdata.formats.ignition import config
from ebc_providers.framework import shell_variables
from ebc_providers.framework.ovf import documents
from fuzz.choices import NUMBERS, Choices
from support.node import OK, REPOSITORY

_PACKED = base64.b64encode(gzip.compress(OK, mtime=0)).decode()
_URLS = ("data:,a", f"data:;base64,{_PACKED}", "data:,%ff%00", "https://u:p@a.test:1/b?c", "")
_NAMES = ("a", "b", "a.service", "a@.service", "a.conf", "root", "0", "")
_TEXTS = {
    "path": ("/a", "/a/b", "/b", "/a/", "/", "//a/../b", "a", "/etc/systemd/network/a"),
    "filesystem": ("root",),
    "source": _URLS,
    "compression": ("", "gzip"),
    "hash": ("", f"sha256-{hashlib.sha256(b'a').hexdigest()}", f"sha512-{'0' * 128}"),
    "httpProxy": ("", "a.test:1", "http://[::1]"),
    "httpsProxy": ("", "http://u:p@a.test"),
}
_PROVISION = b"""[settings]
network.hostname = "a"
when = [1979-05-27T07:32:00Z, 07:32:00, 1.5e3, '''a''']
kernel = { sysctl."a.b" = "1", modules.a.autoload = true }
[settings.provision]
files."/a" = { contents = "a", mode = 0o640, user = "a", append = [{ source = "data:,a" }] }
directories."/b".mode = "0750"
links."/c".target = "/a"
units."a.service" = { enabled = true, dropins."a.conf" = "a" }
users.a = { groups = ["a"], uid = 1 }
fetch = { https-proxy = "a.test:1", ca-certificates = [{ source = "https://a.test" }] }
"""
_MIME = b"""Content-Type: multipart/mixed; boundary*=utf-8''b

--b
Content-Type: text/plain; charset="utf-8"
Content-Transfer-Encoding: %s

%s
--b--
"""
_OVF = b"""<?xml version="1.0" encoding="UTF-8"?><Environment xmlns:oe="a"><PropertySection>
<Property oe:key="%s" oe:value="%s"/><Property key="guestinfo.userdata.encoding" value="b64"/>
</PropertySection><Entity>&amp;<![CDATA[a]]></Entity></Environment>"""
SEEDS = {
    "decoder": [
        *(path.read_bytes() for path in sorted(REPOSITORY.glob("examples/**/*.toml"))),
        *(_PROVISION, gzip.compress(OK), b"#cloud-config\na: b", b"// a\n/* b */{}"),
        _MIME % (b"base64", _PACKED.encode()),
        _MIME % (b"quoted-printable", OK),
        _MIME % (b"x-uuencode", b"begin 644 a\n#86)C\n`\nend"),
        b"Content-Type: message/rfc822\n\nContent-Type: message/delivery-status\n\na: b\n\n" + OK,
        b'{"ignition": {"version": "3.4.0", "config": {"merge": [{"source": "data:,{}"}]}}}',
    ],
    "data_url": [bytes([n]) + url.encode() for n in range(4) for url in _URLS],
    "context_sh": [b"# note\nA='b'\\''c'; export D=\"e\\$f $g\" \\\n"],
    "ovf": [_OVF % (key, _PACKED.encode()) for key in (b"user-data", b"guestinfo.userdata")],
}


def decoder(data):
    """What decodes must also get from a provider to the orchestrator unchanged."""
    settings = decode(data, "input", fetch=False) or {}
    layer = settings_json.loads("input", settings_json.dumps(settings, "input").encode())
    assert layer.settings == settings
    validation.validated([layer])


def ignition(data):
    decoder(_config(Choices(data), depth=0).encode())


def data_url(data):
    """As a file in each format, as a config, and as a CA."""
    choices = Choices(data)
    kind = choices.below(8)
    given = {"source": data[1:].decode(errors="replace"), "compression": "gzip" * (kind % 2)}
    head = {"version": "3.4.0"}
    if kind < 2:
        fields = ", ".join(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in given.items())
        text = f'settings.provision.files."/a".contents = {{ {fields} }}'
    elif kind < 4:
        files = [{"path": "/a", "contents": given}]
        text = json.dumps({"ignition": head, "storage": {"files": files}})
    elif kind < 6:
        text = json.dumps({"ignition": head | {"config": {"merge": [given]}}})
    else:
        security = {"tls": {"certificateAuthorities": [given]}}
        text = json.dumps({"ignition": head | {"security": security}})
    decoder(text.encode())


def context_sh(data):
    """OpenNebula's variables. Text that is quoted as a shell would need it must come back whole."""
    text = data.decode(errors="replace")
    (quoted,) = shell_variables.statements(f"A={shlex.quote(text)}", "input")
    assert (quoted.words, quoted.expands) == ([f"A={text}"], False)
    list(shell_variables.statements(text, "input"))


def ovf(data):
    for document in documents(data, "input").values():
        decoder(document)


def _config(choices, depth, version=None):
    version = choices.pick(config.VERSIONS) if not version or choices.one_in(8) else version

    def value(shape, path):
        if choices.one_in(128):
            return choices.pick((None, [], {}, "", 1.5, True, [None], [[]], {"a": 1}, "\ud800"))
        if isinstance(shape, list):
            return [value(shape[0], path) for _ in range(choices.below(4))]
        if isinstance(shape, dict):
            keys = [key for key in shape if key in ("path", "name") or choices.one_in(3)]
            return {key: value(shape[key], (*path, key)) for key in keys}
        if shape is not str:
            return choices.pick({int: NUMBERS, bool: (False, True), dict: [{"path": "/"}]}[shape])
        if "config" in path and path[-1] == "source" and depth < 3 and not choices.one_in(4):
            return f"data:,{quote(_config(choices, depth + 1, version))}"
        return choices.text(_TEXTS.get(path[-1], _NAMES))

    shape = config._shape(old=version < "3")
    body = {key: value(shape[key], (key,)) for key in shape}
    if isinstance(body["ignition"], dict):
        body["ignition"]["version"] = version
    return json.dumps(body)
