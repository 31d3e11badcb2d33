"""What needs neither ssh-keygen nor age. tests/system has the rest, against the real ones."""

import base64
import json

import pytest

from ebc_core import state
from ebc_core.net.client import Client
from ebc_core.net.options import FetchOptions, Resource
from ebc_core.runtime import tools
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.decode import decode
from ebc_core.userdata.origin import Origin
from support.clouds import put_on
from support.credentials import hash_with
from support.ignition import digest, refers
from support.keys import IDENTITIES, SIGNERS, mime
from support.node import HI, OK, REPOSITORY, USER_DATA

SIGNED = (REPOSITORY / "tests/stored/0.3.0/signed/user-data").read_bytes()
ENCRYPTED = b"age-encryption.org/v1\n-> X25519 AAAA\nAAAA\n--- AAAA\n0123"
DROP_IN = "/etc/early-boot-config/user-data.d/10-own.toml"


def at_boot(data):
    return decode(data, "it", origin=Origin(at_boot=True))


def test_an_image_without_signers_reads_a_signed_document_with_no_tool(monkeypatch):
    monkeypatch.setattr(tools, "find", lambda _: None)
    assert at_boot(SIGNED) == at_boot(mime(SIGNED)) == HI


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (SIGNED[:-40], "damaged or cut short"),
        (SIGNED.replace(b"Version: 1\n", b""), "damaged or cut short"),
        (SIGNED.replace(b"Version: 1", b"Version: 1\nExpires: 2030-13-01T00:00:00Z"), "damaged"),
        (SIGNED.replace(b"Version: 1", b"Version: 2"), "upgrade early-boot-config"),
        (SIGNED.replace(b"\n", b" "), "lost its line breaks"),
        (SIGNED + OK, "text after the signature"),
        (SIGNED + SIGNED, "text after the signature"),
        (ENCRYPTED, f"the image has no identity in {IDENTITIES}"),
        (ENCRYPTED.replace(b"\n", b"\r\n"), "use `age --armor`"),
        (ENCRYPTED.replace(b"X25519", b"scrypt"), "with a passphrase"),
        (b"-----BEGIN AGE ENCRYPTED FILE-----\n" + base64.b64encode(ENCRYPTED), "cut short"),
    ],
    ids=lambda each: each[:20] if isinstance(each, str) else "",
)
def test_damage_is_named(data, expected):
    with pytest.raises(Failure, match=expected):
        at_boot(data)


@pytest.mark.parametrize(
    ("data", "name"), [(SIGNED, "ssh-keygen"), (ENCRYPTED, "age")], ids=("signed", "age")
)
def test_a_missing_tool_is_named(node, monkeypatch, data, name):
    node.write(SIGNERS, "owner ssh-ed25519 AAAA")
    node.write(f"{IDENTITIES}/key", "AGE-SECRET-KEY-1")
    monkeypatch.setattr(tools, "find", lambda _: None)
    with pytest.raises(Failure, match=f"{name} is not installed"):
        at_boot(data)


def test_no_unsigned_format_counts_and_no_pointer_is_followed(node, serve):
    server = serve(lambda _: (200, SIGNED))
    (node / SIGNERS).parent.mkdir(parents=True)
    (node / SIGNERS).symlink_to("absent")  # A broken file allows nobody.
    unsigned = (
        *(OK, b"#!/bin/sh\nid", b"#cloud-boothook\nid", b"#cloud-config\nruncmd: [id]", mime(OK)),
        *(b"## template: jinja\n#!/bin/sh", b"#cloud-config-archive\n- a", b"variant: fcos"),
        *(f"#include {server.url}".encode(), mime(("Content-Type: text/x-shellscript\n", "id"))),
        refers({"source": server.url, "verification": {"hash": digest(SIGNED)}}),
    )
    for data in unsigned:
        with pytest.raises(Failure, match="this is not signed"):
            at_boot(data.encode() if isinstance(data, str) else data)
    assert [at_boot(each) for each in (b"", b" \n", b"#cloud-config\n", b"{}")] == [None] * 4
    with pytest.raises(Failure, match="has no hash"):
        Client(FetchOptions()).read(Resource(server.url), Budget(), Deadline())
    assert not server.requests


def test_a_mangled_document_is_not_called_unsigned(node):
    node.write(SIGNERS, "")
    for data in (b"# ours\n" + SIGNED, base64.b64encode(SIGNED), SIGNED.decode().encode("utf-16")):
        with pytest.raises(Failure, match="must start with its BEGIN line"):
            at_boot(data)


def test_a_password_that_is_reset_at_the_platform_is_unsigned(node, serve):
    node.write(SIGNERS, "")
    node.write(DROP_IN, "settings.provision.default-user.enabled = true")
    node.ebc("--variant=metal")
    node.write(state.APPLIED, "")
    server = put_on(node, serve, "exoscale")
    assert "takes only what is signed" in node.run("exoscale-check-in").stderr
    assert not server.requests
    done = node.run("ebc-apply", "--reset-password", stdin=hash_with("a"), code=1)
    assert "is not signed" in done.stderr


def test_a_sites_own_provider_must_say_that_it_is_the_images(node):
    node.write(SIGNERS, "")
    forged = json.dumps({"json": HI, "proof": "", "salvaged": HI})
    node.shell_provider("50-site", f"echo '{forged}'")
    assert "50-site: its settings are not signed" in node.ebc("show", code=1).stderr
    node.shell_provider("50-site", f"# ebc-role: image\necho '{forged}'")
    facts = {
        "region": "a",
        "ssh-keys": ["k"],
        "users": {"a": []},
        "password-hash": "$6$a",
        "new": 1,
    }
    given = {"platform": facts, "motd": "no", "provision": {"commands": {"a": {"run": ["id"]}}}}
    node.shell_provider("60-site-facts", f"echo '{json.dumps({'json': given})}'")
    assert json.loads(node.ebc("show").stdout) == HI | {"platform": {"region": "a"}}


@pytest.mark.slow
def test_a_boot_that_uses_none_of_it_imports_none_of_it(node):
    node.write(USER_DATA, OK)
    node.write(DROP_IN, 'settings.provision.files."/a".contents = "a"')
    env = {"PYTHONVERBOSE": "1"}
    with node.start("early-boot-config", "--variant=metal", "boot", env=env) as process:
        said = process.communicate()[1]
    assert process.returncode == 0 and "ebc_core.userdata.kinds" in said
    ours = ("envelopes.signed", "envelopes.age", "key_tools", "signed_only", "unverified")
    assert not [name for name in (*ours, "plain_facts", "formats.unsigned") if f"{name}'" in said]
