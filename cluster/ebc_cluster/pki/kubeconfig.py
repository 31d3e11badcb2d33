"""Kubeconfigs with one cluster and one user, as we and kubeadm write them."""

import base64
import json
import re
from typing import NamedTuple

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
_FIELDS = ("certificate-authority-data", "client-certificate-data", "client-key-data")


class Credentials(NamedTuple):
    server: str
    authority: bytes | None
    certificate: bytes | None
    key: bytes | None


def dump(user: str, server: str, authority: bytes, certificate: bytes, key: bytes) -> bytes:
    texts = {"user": user, "context": f"{user}@kubernetes", "server": server}
    blobs = {"authority": authority, "certificate": certificate, "key": key}
    # A JSON string is a YAML string, whatever it holds.
    fields = {name: json.dumps(text, ensure_ascii=False) for name, text in texts.items()}
    fields |= {name: base64.b64encode(blob).decode() for name, blob in blobs.items()}
    return _TEMPLATE.format(**fields).encode()


def load(data: bytes | None) -> Credentials:
    """What cannot be read is None, and so is the whole of a file that was cut short."""

    def field(name: str) -> bytes:
        found = re.search(rb"""(?m)^[ -]*%s: *["']?([^\s"']+)""" % name.encode(), data or b"")
        return found[1] if found else b""

    def blob(name: str) -> bytes | None:
        try:
            return from_base64(field(name)) if field("current-context") else None
        except ValueError:
            return None

    return Credentials(field("server").decode(errors="replace"), *map(blob, _FIELDS))
