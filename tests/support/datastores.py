"""A datastore as its administrator, and k3s, see it."""

import base64
import hashlib
import json
import os
import sqlite3
from contextlib import closing

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from support.cluster import backend


class SqlStore:
    def __init__(self, url, connect, blob="BLOB", mark="?"):
        self.url, self._connect, self._blob, self._mark = url, connect, blob, mark
        self._rows = 0

    def execute(self, statement, *values):
        with closing(self._connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(statement.replace("?", self._mark), values)
            return list(cursor.fetchall()) if cursor.description else None

    def empty(self):
        self.execute("DROP TABLE early_boot_config")

    def put_k3s(self, name, value):
        """None deletes it."""
        columns = f"id INTEGER, name VARCHAR(630), deleted INTEGER, value {self._blob}"
        self.execute(f"CREATE TABLE IF NOT EXISTS kine ({columns})")
        self._rows += 1
        row = self._rows, name, int(value is None), value or b""
        self.execute("INSERT INTO kine VALUES (?, ?, ?, ?)", *row)

    def k3s_state(self):
        return self.execute("SELECT * FROM kine ORDER BY id")


def sqlite(path):
    return SqlStore(f"sqlite://{path}", lambda: sqlite3.connect(path, isolation_level=None))


def stored(store, key="pki"):
    return backend(store.url).get(key)


def all_stored(store):
    return {key: stored(store, key) for key in ("pki", "bootstrap", "servers", "restart")}


def overwrite(store, value, key="pki"):
    assert backend(store.url).swap(key, stored(store, key), value)


def k3s_row(password, fields):
    """The name and value under which k3s stores these fields."""
    salt, nonce = os.urandom(8).hex().encode(), os.urandom(12)
    key = hashlib.pbkdf2_hmac("sha1", password.encode(), salt, 4096, 32)
    sealed = nonce + AESGCM(key).encrypt(nonce, json.dumps(fields).encode() + b"\n", None)
    name = f"/bootstrap/{hashlib.sha256(password.encode()).hexdigest()[:12]}"
    return name, salt + b":" + base64.b64encode(sealed)
