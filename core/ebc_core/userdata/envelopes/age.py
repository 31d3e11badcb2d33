"""Encrypted user data: a file of `age`, binary or armoured."""

import codecs
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from ebc_core.runtime import drop_ins, key_tools, limits, log, node, tools
from ebc_core.runtime.encoding import from_base64
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.pieces import Context, Piece

FOLDER = "/etc/early-boot-config/identities"
CREDENTIAL = "early-boot-config.identity"
_ARMOUR = rb"\s*+-----BEGIN AGE ENCRYPTED FILE-----([^-]*+)-----END AGE ENCRYPTED FILE-----\s*+"
_IDENTITY = rb"AGE-SECRET-KEY-|AGE-PLUGIN-|PRIVATE KEY-----|age-encryption\.org|BEGIN AGE"
_DAMAGED = (
    "the encrypted data is damaged or cut short; a binary file of age must not pass through "
    "anything that takes only text or adds a newline, so use `age --armor`"
)


class Identity(NamedTuple):
    name: str  # For messages.
    content: bytes


def read(piece: Piece, context: Context) -> list[Piece]:
    origin = context.origin
    try:
        encrypted = _binary(piece.data)
        must_open = os.environ.get(node.IDENTITY_VARIABLE) or not origin.may_stay_encrypted
        if not must_open and (piece.is_trusted or not origin.signers):  # Else it may be unsigned.
            log.warn(f"{piece.name}: it is encrypted, and is not checked without --identity FILE")
            context.has_includes = origin.has_unopened = True
            return []
        data = _decrypt(encrypted, origin.on_node, may_prompt=origin.uses_examples)
    except Failure as failure:
        raise Failure(f"{piece.name}: {failure}") from None
    context.budget.room += len(piece.data) - len(data)
    return [piece.opened(data, "as decrypted")]


def _binary(data: bytes) -> bytes:
    """Take the armour off, since age refuses one that an editor or a heredoc has touched."""
    if armoured := re.fullmatch(_ARMOUR, data.removeprefix(codecs.BOM_UTF8)):
        try:
            data = from_base64(armoured[1])
        except ValueError:
            raise Failure(_DAMAGED) from None
    elif not data.startswith(b"age-"):
        raise Failure("the encrypted data is cut short, or other text follows its last line")
    if not re.match(rb"age-encryption\.org/v\d+\n-> ", data) or b"\n--- " not in data:
        raise Failure(_DAMAGED)
    if re.match(rb".*\n-> scrypt ", data):
        raise Failure("it is encrypted with a passphrase, which no boot can type; use `age -r`")
    return data


def _decrypt(encrypted: bytes, on_node: bool, may_prompt: bool) -> bytes:
    """Try each identity alone, so that a broken one does not cost the others."""
    faults: list[str] = []
    identities = _identities(on_node, faults)
    for identity in identities:
        if fault := _plug_in_fault(identity):
            faults.append(f"{identity.name} {fault}")
            continue
        arguments = ("--decrypt", "--identity", identity.content)
        outcome = key_tools.run("age", *arguments, stdin=encrypted, may_prompt=may_prompt)
        if outcome.output is not None:
            return outcome.output
        if re.search("header|payload|nonce|trailing data|^unexpected EOF", outcome.reason):
            raise Failure(_DAMAGED)
        if "no identity matched" not in outcome.reason:
            reason = re.sub(r'"[^"]*"', "it", outcome.reason)  # It may quote the key.
            faults.append(f"{identity.name} cannot be used: {reason}")
    if identities:
        known = ", ".join(f"{describe(each.content)} ({each.name})" for each in identities)
        problem = f"no identity opens it; encrypt it to one of these recipients: {known}"
    elif on_node:
        problem = f"the image has no identity in {FOLDER}, or in the credential {CREDENTIAL}"
    else:
        problem = "there is no identity to open it"
    hint = ["give one with --identity FILE"] if may_prompt and not identities else []
    raise Failure("; ".join([f"it is encrypted, and {problem}", *faults, *hint]))


def _identities(on_node: bool, faults: list[str]) -> list[Identity]:
    """Return those of --identity and of the image. Why any cannot be read is added to `faults`."""
    given = os.environ.get(node.IDENTITY_VARIABLE)
    sources: dict[str, Callable[[str], bytes | None]] = {given: limits.read_file} if given else {}
    if on_node:
        sources |= dict.fromkeys(files(), limits.read_node_file)
        sources[f"the credential {CREDENTIAL}"] = lambda _: _credential()
    found = []
    for name, read_from in sources.items():
        try:
            if content := read_from(name):
                found.append(Identity(name, _tidy(content)))
        except (Failure, OSError) as error:
            faults.append(f"{name} cannot be read: {getattr(error, 'strerror', error)}")
    return found


def files() -> list[str]:
    """Return the paths of the image's identities."""
    names = sorted(os.listdir(node.path(FOLDER))) if os.path.isdir(node.path(FOLDER)) else []
    return [f"{FOLDER}/{x}" for x in names if not (drop_ins.is_leftover(x) or x.endswith(".pub"))]


def _credential() -> bytes | None:
    from ebc_core.net.secret_stores import credentials  # A workstation does not need it.

    value = credentials.find(CREDENTIAL)
    # A hypervisor hands a sealed credential over like any other.
    is_sealed = value and not re.search(_IDENTITY, value)
    return credentials.decrypted(CREDENTIAL, value) if value and is_sealed else value


def _tidy(content: bytes) -> bytes:
    if content.startswith(b"age-encryption"):  # It has a passphrase, and is no text.
        return content
    lines = content.removeprefix(codecs.BOM_UTF8).strip().splitlines()
    return b"".join(line.strip() + b"\n" for line in lines)


def _plug_in_fault(identity: Identity) -> str | None:
    for name in re.findall(rb"(?m)^AGE-PLUGIN-(.*)-1", identity.content):
        if not re.fullmatch(rb"[\w+-]{1,40}", name):  # Older versions of age would run a path.
            return "names no valid plug-in"
        if not tools.find(program := f"age-plugin-{name.decode().lower()}"):
            return f"needs {program}, which is not installed"
    return None


def describe(content: bytes) -> str:
    """Return the recipients of an identity file, which are public."""
    content, printed = _tidy(content), None
    if b"PRIVATE KEY-----" in content and tools.find("ssh-keygen"):
        printed = key_tools.run("ssh-keygen", "-y", "-P", "", "-f", content).output
    elif b"AGE-SECRET-KEY-" in content and tools.find("age-keygen"):
        printed = key_tools.run("age-keygen", "-y", stdin=content).output
    # Only a plug-in can work its recipient out, and each writes that into a comment.
    pattern = rb"(?m)^(?:#.*?)?\b(age1[a-z0-9]{20,}|ssh-\w+ AAAA\S+)"
    recipients = re.findall(pattern, printed or content)
    return b", ".join(recipients).decode(errors="replace") or "an unknown recipient"
