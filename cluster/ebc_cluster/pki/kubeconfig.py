"""Kubeconfigs, in the block style of YAML that we, kubeadm and kubectl write.

Four values in a kubeconfig are ours. They are replaced where they stand, so that whatever else an
operator has put in the file stays.
"""

import base64
import json
import re
from contextlib import suppress
from typing import NamedTuple

import msgspec

from ebc_core.runtime.encoding import from_base64

_TEMPLATE = """\
apiVersion: v1
kind: Config
clusters:
- name: kubernetes
  cluster:
    server: {server}
    certificate-authority-data: {authority}
users:
- name: {user}
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
contexts:
- name: {context}
  context:
    cluster: kubernetes
    user: {user}
current-context: {context}
"""
_OTHER_LOGINS = ("client-certificate", "client-key", "token", "tokenFile", "exec", "auth-provider")
# We write this line last, so a file that lacks it was cut short.
_CURRENT_CONTEXT = re.compile(rb"""(?m)^current-context: *(?:".*"|'.*'|[^\s"'])""")
_Span = tuple[int, int]


class Credentials(NamedTuple):
    server: str = ""
    authority: bytes | None = None
    certificate: bytes | None = None
    key: bytes | None = None
    has_own_trust: bool = False  # The operator has put something else in place of the CA's data.
    is_foreign: bool = False  # The file is whole, but has no embedded certificate of our user.
    certificate_path: str = ""
    key_path: str = ""


def dump(user: str, server: str, authority: bytes, certificate: bytes, key: bytes) -> bytes:
    texts = {"user": user, "context": f"{user}@kubernetes", "server": server}
    blobs = {"authority": authority, "certificate": certificate, "key": key}
    # A JSON string is a YAML string, whatever it holds.
    fields = {name: json.dumps(text, ensure_ascii=False) for name, text in texts.items()}
    fields |= {name: base64.b64encode(blob).decode() for name, blob in blobs.items()}
    return _TEMPLATE.format(**fields).encode()


def load(data: bytes | None, user: str) -> Credentials:
    """What cannot be read is None, and so is the whole of a file that was cut short."""
    document = _Document(data or b"", user)

    def blob(name: str) -> bytes | None:
        try:
            return from_base64(document.data[slice(*document.ours[name])].strip(b"\"'"))
        except (KeyError, ValueError):
            return None

    server = document.text(document.ours.get("server"))
    blobs = blob("authority"), blob("certificate"), blob("key")
    return Credentials(server, *blobs, document.has_own_trust, document.is_foreign, *document.paths)


def update(
    old: bytes | None, user: str, server: str, authority: bytes, certificate: bytes, key: bytes
) -> bytes:
    """`old` with these values in it, or a new file if it has no place for them."""
    document = _Document(old or b"", user)
    if len(document.ours) + document.has_own_trust < 4:
        return dump(user, server, authority, certificate, key)
    blobs = {"authority": authority, "certificate": certificate, "key": key}
    return replace(document.data, user, blobs, server)


def replace(data: bytes, user: str, blobs: dict[str, bytes], server: str = "") -> bytes:
    """Replace those of the given values that the file has a place for."""
    document = _Document(data, user)
    values = {name: base64.b64encode(blob) for name, blob in blobs.items()}
    if server:
        values["server"] = json.dumps(server).encode()
    for name, (start, end) in sorted(document.ours.items(), key=lambda item: item[1], reverse=True):
        data = data[:start] + values.get(name, data[start:end]) + data[end:]
    return data


class _Document:
    """Where in a kubeconfig our user's values are, and those of its cluster."""

    def __init__(self, data: bytes, user: str) -> None:
        self.data = data
        self.ours: dict[str, _Span] = {}
        self.has_own_trust = self.is_foreign = False
        self.paths = "", ""
        if not _CURRENT_CONTEXT.search(data):
            with suppress(msgspec.DecodeError, ValueError, RecursionError):
                self.is_foreign = "users" in msgspec.json.decode(data, type=dict[str, object])
            return
        login = self._entry("users", user)
        contexts = [each for each in self._entries("contexts") if self._get(each, "user") == user]
        named = [self._get(each, "cluster") for each in contexts]
        cluster = self._entry("clusters", named[0] if len(set(named)) == 1 else "kubernetes")
        if login is None or cluster is None:
            self.is_foreign = bool(self._entries("users"))
            return
        found = {
            "server": self._value(cluster, "server"),
            "authority": self._value(cluster, "certificate-authority-data"),
            "certificate": self._value(login, "client-certificate-data"),
            "key": self._value(login, "client-key-data"),
        }
        self.ours = {name: span for name, span in found.items() if span}
        self.paths = self._get(login, "client-certificate"), self._get(login, "client-key")
        self.has_own_trust = not found["authority"]
        if not (found["certificate"] and found["key"]):
            self.is_foreign = any(
                f" {name}:".encode() in data[slice(*login)] for name in _OTHER_LOGINS
            )

    def text(self, span: _Span | None) -> str:
        return self.data[slice(*span)].strip(b"\"'").decode(errors="replace") if span else ""

    def _value(self, entry: _Span, key: str) -> _Span | None:
        pattern = rb"""(?m)^[ -]*%s: +("[^"\n]*"|'[^'\n]*'|[^\s#]\S*)""" % key.encode()
        found = re.compile(pattern).search(self.data, *entry)
        return found.span(1) if found else None

    def _get(self, entry: _Span, key: str) -> str:
        return self.text(self._value(entry, key))

    def _entries(self, section: str) -> list[_Span]:
        """The items of a list at the top level."""
        if not (heading := re.search(rb"(?m)^%s:" % section.encode(), self.data)):
            return []
        following = re.compile(rb"(?m)^[^\s#-]").search(self.data, heading.end())
        end = following.start() if following else len(self.data)
        dashes = list(re.compile(rb"(?m)^ *-\s").finditer(self.data, heading.end(), end))
        starts = [dash.start() for dash in dashes if len(dash[0]) == len(dashes[0][0])]
        return list(zip(starts, [*starts[1:], end], strict=False))

    def _entry(self, section: str, name: str) -> _Span | None:
        """The item of this name, or else the only one."""
        entries = self._entries(section)
        pattern = re.compile(rb"""(?m)^[ -]*name: +["']?%s["']?(?!\S)""" % re.escape(name.encode()))
        named = [each for each in entries if pattern.search(self.data, *each)]
        return named[0] if named else entries[0] if len(entries) == 1 else None
