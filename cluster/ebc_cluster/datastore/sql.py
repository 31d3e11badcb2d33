"""What the three SQL datastores share: one table of names and values."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import unquote

from ebc_cluster.datastore import K3S_PREFIX
from ebc_core.runtime.errors import Failure

TABLE = "early_boot_config"


def split_login(url: str) -> tuple[str, str, str]:
    """The user, the password and the rest. People paste passwords with @, / and # unescaped."""
    login, _, rest = re.sub(r"\A\w+://", "", url).rpartition("@")
    if re.search(r"/[^/]*\?\w+=", login):  # The rest, which is logged, may be half a password.
        raise Failure(
            "cluster.datastore is ambiguous; write @ in an option as %40, ? in a password as %3F"
        )
    user, _, password = login.partition(":")
    is_dsn = rest.startswith(("tcp(", "unix("))  # Go's form, which has no escapes.
    return (user, password, rest) if is_dsn else (unquote(user), unquote(password), rest)


class Sql(ABC):
    name: str
    driver: Any  # The DB-API module.
    blob: str
    has_table: str  # A query that gives a row if the table that it is given exists.
    mark = "%s"

    @abstractmethod
    def connect(self, to_write: bool) -> Any:
        """A connection in autocommit mode."""

    @abstractmethod
    def failure(self, error: Exception) -> Failure:
        """A driver's error as Transient or final."""

    def refusal(self, reason: object) -> Failure:
        return Failure(f"the datastore {self.name} refuses: {reason}; check cluster.datastore")

    @contextmanager
    def _cursor(self, to_write: bool = False) -> Iterator[Any]:
        try:
            with closing(self.connect(to_write)) as connection:
                yield connection.cursor()
        except self.driver.Error as error:
            raise self.failure(error) from None
        except UnicodeError:  # The drivers let this through.
            raise Failure("a name in cluster.datastore is not valid; check the URL") from None

    def _run(self, cursor: Any, statement: str, *values: object) -> Any:
        cursor.execute(statement.replace("?", self.mark), values)
        return cursor

    def _exists(self, cursor: Any, table: str) -> bool:
        return self._run(cursor, self.has_table, table).fetchone() is not None

    def get(self, key: str) -> bytes | None:
        with self._cursor() as cursor:
            query = f"SELECT value FROM {TABLE} WHERE name = ?"
            row = self._exists(cursor, TABLE) and self._run(cursor, query, key).fetchone()
            return _bytes(row[0]) if row else None

    def swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        with self._cursor(to_write=True) as cursor:
            if not self._exists(cursor, TABLE):
                self._create(cursor)
            if old is not None:
                update = f"UPDATE {TABLE} SET value = ? WHERE name = ? AND value = ?"
                return bool(self._run(cursor, update, new, key, old).rowcount)
            with suppress(self.driver.IntegrityError):
                self._run(cursor, f"INSERT INTO {TABLE} (name, value) VALUES (?, ?)", key, new)
                return True
            return False

    def _create(self, cursor: Any) -> None:
        columns = f"name VARCHAR(190) PRIMARY KEY, value {self.blob} NOT NULL"
        try:
            self._run(cursor, f"CREATE TABLE {TABLE} ({columns})")
        except self.driver.Error:
            if not self._exists(cursor, TABLE):  # Otherwise another server was quicker.
                raise

    def k3s_rows(self) -> dict[str, bytes]:
        """Return k3s's live values. kine's table is a log, in which a name's last row counts."""
        query = (
            "SELECT name, value FROM kine WHERE deleted = 0 "
            "AND id IN (SELECT MAX(id) FROM kine WHERE name LIKE ? GROUP BY name)"
        )
        with self._cursor() as cursor:
            if not self._exists(cursor, "kine"):
                return {}
            rows = self._run(cursor, query, f"{K3S_PREFIX}/%").fetchall()
            return {name: _bytes(value or b"") for name, value in rows}


def _bytes(value: Any) -> bytes:
    """SQLite lets a column hold any type, and text is what a restore by hand leaves there."""
    return bytes(value) if isinstance(value, bytes | memoryview) else str(value).encode()
