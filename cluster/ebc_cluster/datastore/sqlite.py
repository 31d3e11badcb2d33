"""SQLite: sqlite:///PATH."""

import os
import sqlite3
from typing import Any

from ebc_cluster.datastore.sql import Sql
from ebc_core.runtime import files
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient


class Sqlite(Sql):
    driver, blob, mark = sqlite3, "BLOB", "?"
    has_table = "SELECT 1 FROM sqlite_master WHERE name = ?"

    def __init__(self, url: str, is_default: bool) -> None:
        # k3s's URLs end in options for its own driver.
        path = url.removeprefix("sqlite://")
        self._path = os.path.normpath(path if is_default else path.partition("?")[0])
        self._is_default = is_default
        self.name = "on this node" if is_default else f"sqlite://{self._path}"

    def connect(self, to_write: bool) -> Any:
        folder = os.path.dirname(self._path)
        # The folder may be a volume that is not mounted yet, which must not pass for empty.
        if not self._is_default and not os.path.isdir(folder):
            raise Transient(f"the folder {folder} does not exist")
        try:
            os.stat(self._path)
        except FileNotFoundError:
            if not to_write:
                return sqlite3.connect(":memory:")
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600))
            files.sync_directory(folder)
        connection = sqlite3.connect(self._path, timeout=5, isolation_level=None)
        connection.execute("PRAGMA synchronous = EXTRA")
        return connection

    def failure(self, error: Exception) -> Failure:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return Transient(str(error))
        return Failure(f"{self._path}: {error}")
