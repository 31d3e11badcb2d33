"""Targets that read what a datastore or a PKI folder holds."""

import base64
import hashlib
import json
import os
import shutil
import time

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ebc_cluster import datastore
from ebc_cluster.datastore.envelope import seal, unseal
from ebc_cluster.host import member
from ebc_cluster.pki import listing, pem, shared
from ebc_cluster.reconcile import Request, reconcile
from ebc_cluster.sync import k3s
from ebc_cluster.sync.record import KEY, Entry, File, Record
from ebc_core.runtime import node
from fuzz.choices import NUMBERS, Choices
from support.cluster import OURS, SMALL, TOKEN, Server

_SALT = bytes(16)
_K3S = AESGCM(hashlib.pbkdf2_hmac("sha1", TOKEN.encode(), b"salt", 4096, 32))
_PROFILE = SMALL | {
    "keys": {"sa": {"algorithm": "ecdsa"}},
    "kubeconfigs": {"admin.conf": {"issuer": "ca", "common-name": "a"}},
}
_SERVER = Server(node.root(), profile=_PROFILE)
reconcile(member.load_server(), Request())
_GROUPS = shared.groups(member.load_server().profile)
_SOUND = {path: content for path, (content, _) in _SERVER.everything().items()}
_OWN = {path.name: content for path, content in _SOUND.items() if path.parent == _SERVER.pki}
_OTHER = {p: c for g in _GROUPS if g.spec for p, c in shared.create(g, None, time.time()).items()}
_CLUSTER = json.loads(_SOUND[_SERVER / f"{OURS}/sync.json"])["cluster"]
_REQUESTS = (
    *(Request(), Request(force="pull"), Request(force="push")),
    Request(rotate=frozenset({"ca", "apiserver"})),
)
# Not the fuzzer's own text, which could lead a faulty write out of the scratch root.
_ODD_PATHS = ("../a", "a\0", "/", "ca.key/a", "sa.key", "", "a" * 300)
_EMPTY = msgspec.json.encode(Record("a", 1, {"a": Entry({"a": File(b"a", 1)}, 1)}))
_STAMPED = b'{"ServerCA": {"Timestamp": "%s", "Content": "YQ=="}, "IPSECKey": "YQ=="}'
SEEDS = {
    "envelope": [b"\0" + seal(_EMPTY, KEY, TOKEN, _SALT), b"\1" + _EMPTY, b"\2" + bytes(40)],
    "k3s_record": [
        *(_STAMPED % b"2024-01-02T03:04:05.123456789+01:00", _STAMPED % b"9999-12-31T23:59:59"),
        *(_STAMPED % b"0001-01-01T00:00:00Z", b"salt:" + base64.b64encode(bytes(40))),
    ],
}


def envelope(data):
    """The stored bytes, the sealed bytes, or the parts of an envelope whose checksum is right."""
    kind, stored = Choices(data).below(3), data[1:]
    if kind == 1:
        stored = seal(stored, KEY, TOKEN, _SALT)
    elif kind == 2:
        parts = {"salt": _SALT, "nonce": stored[::2], "ciphertext": stored[1::2]}
        checksum = hashlib.sha256(b"".join(parts.values())).hexdigest()
        stored = msgspec.json.encode({"version": 1, "checksum": checksum, **parts})
    unseal(stored, KEY, TOKEN, Record)


def record(data):
    """A well sealed record meets a server that was in step, or a new one."""
    choices = Choices(data)
    _restore()
    if choices.one_in(3):
        _SERVER.delete_pki()
        (_SERVER / f"{OURS}/sync.json").unlink()
    entries = {}
    for group in _GROUPS:
        side, files = choices.pick((_OWN, _OTHER)), {}
        for path in (*group.paths, *([choices.pick(_ODD_PATHS)] if choices.one_in(8) else [])):
            content = side.get(path, b"a")
            content = _damaged(choices, content) if choices.one_in(8) else content
            files[path] = File(content, choices.pick(NUMBERS))
        if not choices.one_in(8):
            entries[choices.text([group.name])] = Entry(files, choices.pick(NUMBERS))
    made = Record(choices.text((_CLUSTER, "")), choices.pick(NUMBERS), entries)
    store = datastore.backend(member.load_server().settings)
    store.swap(KEY, store.get(KEY), seal(msgspec.json.encode(made), KEY, TOKEN, _SALT))
    reconcile(member.load_server(), choices.pick(_REQUESTS))
    _assert_inside()


def k3s_record(data):
    """The stored bytes if they look it, or else the sealed bytes."""
    if not data.startswith(b"salt"):
        data = b"salt:" + base64.b64encode(bytes(12) + _K3S.encrypt(bytes(12), data, None))
    groups = [shared.Group(name, None) for name in ("tls/server-ca.crt", "cred/ipsec.psk")]
    found = k3s.parse(data, TOKEN)
    assert k3s.mirrored(groups, found, None).generation <= 1
    for file in found.values():
        os.utime(_SERVER.root, ns=(file.timestamp, file.timestamp))


def pem_files(data):
    """One damaged file meets a server that was in step, or one with no datastore yet."""
    choices = Choices(data)
    _restore()
    if choices.one_in(2):
        shutil.rmtree(_SERVER / OURS)
    name = choices.pick(["ca.crt", "ca.crt", "apiserver.crt", *sorted(_OWN)])
    (_SERVER.pki / name).write_bytes(_damaged(choices, _OWN[name]))
    listing.as_text(listing.collect(member.load_server()))
    reconcile(member.load_server(), choices.pick(_REQUESTS))


def _damaged(choices, content):
    """Mostly in the DER, since little gets past damaged base64."""
    if choices.one_in(4) or not pem.BLOCK.match(content):
        return choices.damaged(content)
    first, *body, last = content.splitlines(keepends=True)
    return first + base64.encodebytes(choices.damaged(base64.b64decode(b"".join(body)))) + last


def _restore():
    for path in _SERVER.root.iterdir():
        shutil.rmtree(path)
    for path, content in _SOUND.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _assert_inside():
    """A record cannot have files written that the profile does not name."""
    written = {path for path in _SERVER.everything() if _SERVER / OURS not in path.parents}
    assert written <= {*_SOUND, _SERVER.pki / "notes"}, written - set(_SOUND)
