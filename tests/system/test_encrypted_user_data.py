"""Encrypted user data, which the real age writes and reads as well."""

import gzip
import json

import pytest

from ebc_core.runtime.errors import Failure
from ebc_core.userdata.decode import decode
from ebc_core.userdata.origin import Origin
from support.instances import SEED, Machine
from support.keys import IDENTITIES, SIGNERS, Identity, Signer, as_bytes, mime, tool
from support.node import HI, OK

CREDENTIAL = "early-boot-config.identity"


@pytest.fixture
def identity(node, tmp_path):
    made = Identity(tmp_path / "identity")
    node.write(f"{IDENTITIES}/image", made.text, 0o600)
    return made


def at_boot(data):
    return decode(as_bytes(data), "it", origin=Origin(at_boot=True))


def refusal(data):
    with pytest.raises(Failure) as caught:
        at_boot(data)
    return str(caught.value)


def test_what_age_writes_as_users_save_it(identity):
    binary, text = identity.encrypt(OK), identity.encrypt(OK, "--armor")
    typed = "Content-Type: application/age\n"
    forms = (
        *(binary, text, gzip.compress(text), identity.encrypt(gzip.compress(OK))),
        *(text.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + text + b"\n\n", text.rstrip()),
        *(b"\n  " + text.replace(b"\n", b" \n  "), identity.encrypt(mime(OK)), mime((typed, text))),
        mime('settings.motd = "earlier"', text),
    )
    assert [at_boot(each) for each in forms] == [HI] * len(forms)
    for damaged in (
        binary + b"\n",
        binary[:-5],
        binary[:-40],
        binary.replace(b"\n--- ", b"\n--- A"),
    ):
        assert "damaged or cut short" in refusal(damaged)
    header, script = "Content-Type: text/x-shellscript-per-boot; name=a\n", "#!/bin/sh\nid"
    assert at_boot(mime((header, identity.encrypt(script, "-a")))) == at_boot(
        mime((header, script))
    )


def test_age_reads_what_pack_writes_for_each_kind_of_recipient(node, identity, tmp_path):
    ssh, listed = Signer(tmp_path / "ssh"), Identity(tmp_path / "listed")
    file = node.write("/recipients", f"\ufeff# ours\r\n{listed.recipient} \r\n")
    flags = [f"--encrypt-to={each}" for each in (identity.recipient, ssh.public, file)]
    packed = node.run("ebc-publish", "pack", *flags, "-o-", stdin=OK.decode()).stdout
    for each in (identity, ssh, listed):
        assert tool("age", "-d", "-i", each.path, stdin=packed) == OK
        node.write(f"{IDENTITIES}/image", each.path.read_text().replace("\n", "\r\n"))
        assert at_boot(packed) == HI
    for wrong in (identity.path, identity.text.split()[-1], ssh.path, "absent.txt"):
        done = node.run(
            "ebc-publish", "pack", f"--encrypt-to={wrong}", "-o-", stdin=OK.decode(), code=2
        )
        assert "SECRET" not in done.stderr and not done.stdout


def test_the_error_names_the_images_recipients_and_its_broken_identities(node, identity, tmp_path):
    ssh, other = Signer(tmp_path / "ssh"), Identity(tmp_path / "other")
    secret = identity.text.split()[-1]
    node.write(f"{IDENTITIES}/ssh", ssh.path.read_text())
    node.write(f"{IDENTITIES}/ssh.pub", ssh.public)
    node.write(f"{IDENTITIES}/a-broken", secret[:-1])
    node.write(f"{IDENTITIES}/a-tpm", f"# Recipient: age1tpm1{'q' * 30}\nAGE-PLUGIN-TPM-1QQQ")
    node.write(f"{IDENTITIES}/a-path", "AGE-PLUGIN-../../A-1QQQ")
    said = refusal(other.encrypt(OK))
    for expected in (identity.recipient, ssh.public.split()[1], f"age1tpm1{'q' * 30}"):
        assert expected in said
    for expected in ("a-broken cannot be used", "needs age-plugin-tpm", "no valid plug-in"):
        assert expected in said
    assert secret[16:30] not in said and "ssh.pub" not in said
    assert at_boot(identity.encrypt(OK)) == HI


PLUG_IN = """import base64, sys
while (line := input()) != "-> done":
    if line.startswith("-> recipient-stanza"):
        key = input()
input()
print("-> file-key 0", key, sep="\\n", flush=True)
input(), input()
print("-> done\\n", flush=True)
"""


def test_a_plug_in_is_run(node, identity, monkeypatch):
    """This one keeps the file's key in the clear."""
    wrap = PLUG_IN.replace("-> recipient-stanza", "-> wrap-file-key")
    wrap = wrap.replace("-> file-key 0", "-> recipient-stanza 0 test")
    scripts = [node.write(f"/{n}.py", text) for n, text in enumerate((wrap, PLUG_IN))]
    choice = f"case $1 in *recipient*) exec python3 {scripts[0]};; esac; exec python3 {scripts[1]}"
    node.tool("age-plugin-test", choice)
    monkeypatch.setenv("PATH", node.env["PATH"])
    node.write(f"{IDENTITIES}/image", plugged := "AGE-PLUGIN-TEST-10Q32NLXM\n")
    assert at_boot(tool("age", "-e", "-i", node.write("/plugged", plugged), stdin=OK)) == HI


@pytest.mark.parametrize("folder", ["/run/credentials/@system", "/etc/credstore", "/unit"])
def test_the_identity_as_a_credential(node, tmp_path, monkeypatch, folder):
    identity = Identity(tmp_path / "identity")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(node / "/unit"))
    node.write(f"{folder}/{CREDENTIAL}", identity.text)
    assert at_boot(identity.encrypt(OK)) == HI
    assert f"{identity.recipient} (the credential" in refusal(Identity(tmp_path / "b").encrypt(OK))


def test_encryption_is_no_signature_and_either_may_be_outside(node, identity, tmp_path):
    owner = Signer(tmp_path / "owner")
    node.write(SIGNERS, owner.line)
    assert "as decrypted: this is not signed" in refusal(identity.encrypt(OK))
    inside, outside = identity.encrypt(owner.sign(OK)), owner.sign(identity.encrypt(OK))
    assert at_boot(inside) == at_boot(outside) == HI
    check = ("check", "--signers", node / SIGNERS)
    node.ebc(*check, node.write("/outside", outside))
    assert "give one with --identity" in node.ebc(*check, node.write("/in", inside), code=1).stderr
    node.ebc(*check, node / "/in", "--identity", identity.path, "--strict")


def test_on_a_workstation(node, identity, tmp_path):
    file = node.write("/a.age", identity.encrypt(OK))
    wrong = node.write("/b.age", identity.encrypt("settings.provision.oops = 1"))
    given = ("--identity", identity.path)
    done = node.ebc("check", wrong)
    assert "not checked without --identity" in done.stderr and "Valid outside" in done.stdout
    node.ebc("check", "--strict", file, code=1)
    assert "line 1: settings.provision.oops" in node.ebc("check", wrong, *given, code=1).stderr
    assert "give one with --identity" in node.ebc("convert", file, code=1).stderr
    assert json.loads(node.ebc("convert", "--format=json", file, *given).stdout)["settings"] == HI
    both = node.run("ebc-publish", "pack", node.write("/c", "settings.a = 1"), file, "-o-").stdout
    assert at_boot(both.encode(errors="surrogateescape")) == HI | {"a": 1}
    plan = ("--variant=metal", "plan", file)
    assert "/etc/motd" in node.ebc(*plan).stdout
    (node / f"{IDENTITIES}/image").unlink()
    assert "give one with --identity" in node.ebc(*plan, code=1).stderr
    assert "/etc/motd" in node.ebc(*plan, *given).stdout


def test_safe_mode_takes_the_keys_from_inside_and_seal_keeps_the_identity(node, identity):
    machine = Machine(node)
    machine.seed("one", "alice", "timezone: [\n")
    node.write(f"{SEED}/user-data", identity.encrypt(machine.read(f"{SEED}/user-data")))
    machine.run(code=1)
    assert machine.owners() == ["alice"]
    machine.eject()
    left = node.ebc("seal").stdout.partition("Left")[2]
    assert f"{IDENTITIES}/image (for {identity.recipient})" in left
    assert machine.read(f"{IDENTITIES}/image") == identity.text
