import base64
import gzip
import random

import pytest

from ebc_core.runtime.errors import Failure
from ebc_core.settings import toml_writer
from ebc_core.userdata.decode import decode
from ebc_core.userdata.named_files import load_files
from support import trees
from support.ignition import config
from support.node import HI, OK, USER_DATA

BOM = b"\xef\xbb\xbf"


def mime(*parts, boundary=b"b", end=b"--"):
    head = b"Content-Type: multipart/mixed; boundary=%s\nMIME-Version: 1.0\n\n" % boundary
    body = b"".join(b"--%s\n%s\n\n%s\n" % (boundary, *part) for part in parts)
    return head + body + b"--" + boundary + end + b"\n"


def packed(data):
    headers = b"Content-Type: application/x-gzip\nContent-Transfer-Encoding: base64"
    return headers, base64.encodebytes(gzip.compress(data))


def nested(levels):
    data = b"\n" + OK
    for level in range(levels):
        data = mime((b"MIME-Version: 1.0", b""), boundary=b"%d" % level).replace(
            b"\nMIME-Version: 1.0\n\n\n", b"\n" + data + b"\n"
        )
    return data


def stored_gzip(data, layers):
    for _ in range(layers):
        data = gzip.compress(data, 0)
    return data


SCRIPT = b"Content-Type: text/x-shellscript"
TOML = b"Content-Type: application/toml"

GOOD = {
    "plain": (OK, HI),
    "bom and crlf": (BOM + b'[settings]\r\nmotd="hi"\r\n', HI),
    "gzip": (gzip.compress(BOM + OK), HI),
    "gzip twice": (gzip.compress(gzip.compress(OK)), HI),
    "gzip members": (gzip.compress(OK[:5]) + gzip.compress(OK[5:]), HI),
    "empty": (b"", None),
    "blank": (BOM + b" \r\n\t\n", None),
    "comment": (b"# nothing\n", None),
    "redacted by Ignition": (b"{}\n", None),
    "empty table": (b"[settings.ntp]\n", {"ntp": {}}),
    "unknown key": (b"settings.kubernetes.future-knob=1", {"kubernetes": {"future-knob": 1}}),
    "dates": (
        b"settings.a=[2026-01-02, 03:04:05, 2026-01-02T03:04:05Z]",
        {"a": ["2026-01-02", "03:04:05", "2026-01-02T03:04:05+00:00"]},
    ),
    "dots in a string": (b'settings.a="' + b"x." * 99 + b'"', {"a": "x." * 99}),
    "mime, empty foreign part": (mime((SCRIPT, b"")), None),
    "mime, mislabelled": (mime((SCRIPT, OK)), HI),
    "mime, from a heredoc": (BOM + b"\r\n" + mime((TOML, OK)).replace(b"\n", b"\r\n"), HI),
    "mime, in order": (
        mime((TOML, b"[settings]\na=1\nb=1"), packed(b"[settings]\nb=2")),
        {"a": 1, "b": 2},
    ),
    "mime, nested": (mime(packed(mime((TOML, OK), boundary=b"inner"))), HI),
    "mime, no blank line before toml": (mime((TOML + b'\nsettings.a="x:y"', b"")), {"a": "x:y"}),
    "mime, no blank line before json": (
        mime((TOML + b"\n" + config(groups=[{"name": "g"}]).encode(), b"")),
        {"provision": {"groups": {"g": {}}}},
    ),
    "mime, folded header and padded lines": (
        b'Content-Type: multipart/mixed;\n\tboundary="=b";\n \nThis is a multi-part message in '
        b"MIME format.\n--=b \n\n" + OK + b"\n--=b--",
        HI,
    ),
    "mime, quoted-printable": (
        mime((b"Content-Transfer-Encoding: Quoted-Printable", b'settings.mo=\ntd=3D"hi"')),
        HI,
    ),
    "mime, boundary inside a line": (mime((TOML, OK + b" #--b")), HI),
    "mime, many semicolons": (mime((TOML + b'; a="' + b";" * 500_000 + b'"', OK)), HI),
    "an empty cloud-config": (b"#cloud-config\n", None),
    "mime, utf-8": (mime((TOML, 'settings.a="é"'.encode())), {"a": "é"}),
}

BAD = {
    "yaml": (b"settings:\n  motd: CANARY\n", "YAML"),
    "butane": (b"variant: openshift\nversion: 4.16.0\n", "Butane"),
    "json, trailing comma": (b'{"a": "CANARY",}', "line 1, column .*trailing commas"),
    "json after a comment": (b'// CANARY\n# b\n/* c\n*/ {"ignition": {}}', "remove the comment"),
    "json, key twice": (b'{"a": 1, "a": "CANARY"}', '"a" is given twice'),
    "pasted with its fence": (b"```toml\n" + OK + b"\n```", "Markdown fence"),
    "base64": (base64.b64encode(OK), "still base64"),
    "base64 of gzip": (base64.encodebytes(gzip.compress(OK * 9)), "encoded twice"),
    "utf-16": ('settings.motd="CANARY"'.encode("utf-16"), "not UTF-8"),
    "utf-16 with no bom": ('settings.motd="CANARY"'.encode("utf-16-le"), "not UTF-8"),
    "latin-1": (b'[settings]\nmotd="CANARY\xe9"', "line 2 is not UTF-8"),
    "no settings": (b'[setting]\nmotd="CANARY"', "no `settings` table, only setting"),
    "settings is a value": (b'settings="CANARY"', "must be a table"),
    "table twice": (b"[settings.ntp]\na=1\n[settings.ntp]\nb=1\n", "line 3.*separate MIME parts"),
    "key twice": (b'[settings]\na="x"\na="CANARY"\n', "line 3.*given twice"),
    "bare key": (b'[settings.k]\nacme.test/tier="CANARY"\n', 'line 2, column 10.*"acme.test/tier"'),
    "bare table name": (b"[settings.a/b]\n", "put quotes around a part"),
    "bare value": (b"[settings]\nmotd=CANARY\n", "line 2, column 6.*needs quotes"),
    "bare address": (b"[settings]\nip=10.0.0.1\n", "needs quotes"),
    "pasted base64": (b'[settings]\na="x"\nCANARY/x==\n', "line 3"),
    "open quote": (b'[settings]\nmotd="CANARY\n', "not closed"),
    "backslash": (b'settings.a="C:\\CANARY"', "backslash"),
    "curly quotes": ("settings.a=\u201cCANARY\u201d".encode(), "typographic"),
    "no-break space": ("settings.a\u00a0= 1".encode(), "U.00A0"),
    "nan": (b"settings.a.b=[1, nan]", r"settings.a.b\[1\] is nan or inf"),
    "inf": (b'settings."x.y"=-inf', 'settings."x.y" is nan or inf'),
    "big integer": (b"settings.a=9223372036854775808", "settings.a does not fit"),
    "endless integer": (b"settings.a=" + b"9" * 5000, "does not fit"),
    "deep arrays": (b"settings.a=" + b"[" * 5000, "limit of 64"),
    "deep tables": (b"settings.a=" + b"{a=" * 65 + b"1" + b"}" * 65, "limit of 64"),
    "endless key": (b"settings" + b".a" * 1_000_000 + b"=1", "limit of 64"),
    "cut gzip": (gzip.compress(OK)[:-5], "damaged or cut short"),
    "bomb": (gzip.compress(bytes(1 << 20)) * 2000, "limit of 16 MiB"),
    "bomb in parts": (mime(*[packed(b" " * (6 << 20))] * 3), "limit of 16 MiB"),
    "mime, UTF-16": (mime((SCRIPT, "echo CANARY".encode("utf-16"))), r"x-shellscript\): .*NUL"),
    "mime, cut short": (mime((TOML, OK)).rpartition(b"\n--")[0], "no closing boundary"),
    "mime, settings after it": (mime((TOML, OK)) + b'settings.a="CANARY"', "outside"),
    "mime, json after it": (mime((TOML, OK)) + b'{"ignition": "CANARY"}', "outside"),
    "mime, a script before it": (
        mime((TOML, OK)).replace(b"\n\n", b"\n\n#!/CANARY\n", 1),
        "outside",
    ),
    "mime, yaml as a header": (mime((TOML + b"\npassword: CANARY", b"")), "blank line"),
    "mime, json folded into a header": (mime((TOML + b'\n {"a": "CANARY"}', b"")), "stray text"),
    "mime, toml folded into a header": (mime((TOML + b';\n a.b="CANARY"', b"")), "stray text"),
    "mime, toml folded into another": (mime((b'Content-ID: a\n b="CANARY"', b"")), "blank line"),
    "mime, indented": (mime((TOML, OK)).replace(b"\n", b"\n  "), "must not be indented"),
    "mime, on one line": (mime((TOML, OK)).replace(b"\n", b" "), "stray text"),
    "mime, text after the base64": (mime((packed(OK)[0], b"YQ==\nCANARY==")), "base64 is damaged"),
    "mime, too deep": (nested(200), "limit of 64"),
    "mime, too many parts": (mime(*[(TOML, b"")] * 10_001), "limit of 10000"),
    "many layers of gzip": (stored_gzip(b"#" * (12 << 20), 6), "limit of 64 MiB"),
    "many tables": (
        b"".join(b'[settings."k %d"%s]\n' % (n, b".a" * 60) for n in range(5100)),
        "limit of 300,000 tables",
    ),
    "many json arrays": (b'{"a": [' + b"[]," * 300_000 + b"[]]}", "limit of 300,000 tables"),
    "endless hex integer": (b"settings.a=0x" + b"f" * 4_000_000, "does not fit"),
    "a cloud-config on one line": (rb"#cloud-config\npassword: CANARY", "a cloud-config"),
    "a url in an array": (b"[settings]\na=[\nhttps://me:CANARY@a.test/?a=b\n]", "needs quotes"),
    "a word in an array": (b"[settings]\na=[\nCANARY=1\n]", "needs quotes"),
    "a url on its own line": (b"[settings]\nhttps://me:CANARY@a.test/?a=1", "key = value"),
    "inline table on several lines": (b"settings.a = {\n b = 1\n}", "TOML 1.1"),
    "inline table that goes on": (b"settings.a = { b = 1, # c\r\n c = 2 }", "TOML 1.1"),
    "inline table closed later": (b"settings.a = { b = 1\n}", "TOML 1.1"),
    "inline table with a last comma": (b"settings.a = { b = 1, }", "TOML 1.1"),
    "hex escape": (rb'settings.a = "\x41"', "TOML 1.0 has no"),
    "time without seconds": (b"settings.a = 07:30", "needs its seconds"),
    "no-break space before a key": ("[settings]\n\u00a0a = 1".encode(), "no-break.*U.00A0"),
    "no-break space first": ("\u00a0settings.a = 1".encode(), "no-break.*U.00A0"),
    "no-break space in a table": ("settings.a = {\u00a0b = 1}".encode(), "no-break.*U.00A0"),
}


@pytest.mark.parametrize("case", GOOD)
def test_accepted(case):
    data, expected = GOOD[case]
    assert decode(data, "source") == expected


@pytest.mark.parametrize("case", BAD)
def test_refused_by_name_and_without_values(case):
    data, message = BAD[case]
    with pytest.raises(Failure, match=f"^source.*{message}") as caught:
        decode(data, "source")
    assert "CANARY" not in str(caught.value)


@pytest.mark.parametrize(
    "data, warning",
    [
        (mime((TOML, OK)) + b"reboot now", "10 bytes of text outside"),
        (mime((TOML + b"\nhostname: a", OK)), "ignoring the MIME header hostname"),
        (b"# A note [settings] a = 1", "line breaks lost"),
        (nested(60), ""),
        (b"".join(b"settings.a.b.c.d.e.f.k%d=1.5\n" % n for n in range(40_000)), ""),
    ],
    ids=["after mime", "mime header", "one comment", "deep mime", "many dots in few tables"],
)
def test_only_text_that_is_not_used_gets_a_warning(data, warning, capfd):
    decode(data, "source")
    logged = capfd.readouterr().err
    assert warning in logged if warning else not logged


def test_other_top_level_keys_get_a_warning(node):
    node.write(USER_DATA, b'stray="CANARY"\n' + OK)
    done = node.run("local-file-user-data-provider")
    assert "ignoring stray" in done.stderr
    assert "CANARY" not in done.stderr + done.stdout


@pytest.mark.parametrize("seed", range(10))
def test_any_wrapping_gives_the_same_settings(seed):
    rng = random.Random(seed)
    for _ in range(20):
        settings = trees.table(rng)
        data = toml_writer.dumps({"settings": settings}).encode()
        data = rng.choice([data, BOM + data, data.replace(b"\n", b"\r\n")])
        for _ in range(rng.randrange(3)):
            data = rng.choice([gzip.compress(data), mime(packed(data))])
        assert decode(data, "source") == settings


@pytest.mark.parametrize("seed", range(5))
def test_damage_gives_a_result_or_a_named_failure(seed):
    rng = random.Random(seed)
    samples = [data for data, _ in GOOD.values() if data]
    for _ in range(400):
        data = bytearray(rng.choice(samples))
        data[rng.randrange(len(data))] = rng.choice(b"\0\n\r\"'=[.\\\xff")
        try:
            assert isinstance(decode(bytes(data), "source"), dict | None)
        except Failure as failure:
            assert str(failure).startswith("source")


def test_nan_in_json_is_not_taken_for_a_repeated_key():
    with pytest.raises(Failure, match="a is nan or inf"):
        decode(b'{"a": NaN}', "source")


def test_a_closed_stdin_is_named(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)  # As Python starts after <&-
    with pytest.raises(Failure, match="stdin is closed"):
        load_files(["-"])
