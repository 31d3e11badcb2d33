"""PostgreSQL: any URL that libpq takes."""

import re
from typing import Any

from ebc_cluster.datastore import CONNECT_TIMEOUT
from ebc_cluster.datastore.sql import Sql, split_login
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure, missing_library
from ebc_core.runtime.retry import Transient
from ebc_core.sections.cluster import Cluster

try:
    import psycopg
except ImportError:
    raise missing_library("this datastore", "psycopg", "postgres") from None

# An error while connecting has no SQLSTATE, only its text.
_PERMANENT_ERRORS = (
    r"authentication failed|no password|pg_hba|(database|role) .* does not exist|invalid \w+ value"
)


class Postgres(Sql):
    driver, blob = psycopg, "BYTEA"
    has_table = "SELECT 1 WHERE to_regclass(?) IS NOT NULL"

    def __init__(self, url: str, settings: Cluster) -> None:
        user, password, rest = split_login(url)
        self.name = f"postgres://{rest.partition('?')[0]}"
        try:
            given = psycopg.conninfo.conninfo_to_dict(f"postgres://{rest}")
        except (psycopg.Error, UnicodeError):  # Its text may quote the query.
            raise Failure("cluster.datastore is not a valid PostgreSQL URL") from None
        defaults = {
            "connect_timeout": CONNECT_TIMEOUT,
            "user": user,
            "password": password,
            "dbname": "kubernetes" if settings.profile == "k3s" else None,  # k3s's default.
            "sslmode": settings.datastore_cafile and "verify-full",
            "sslrootcert": settings.datastore_cafile and node.path(settings.datastore_cafile),
            "sslcert": settings.datastore_certfile and node.path(settings.datastore_certfile),
            "sslkey": settings.datastore_keyfile and node.path(settings.datastore_keyfile),
        }
        self._options: dict[str, Any] = {k: v for k, v in defaults.items() if v} | given

    def connect(self, to_write: bool) -> Any:
        return psycopg.connect(autocommit=True, **self._options)

    def failure(self, error: Exception) -> Failure:
        reason = str(error).strip().partition("\n")[0].rpartition("failed: ")[2]
        # A standby is read-only until a failover has ended.
        is_away = psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction
        if isinstance(error, is_away) and not re.search(_PERMANENT_ERRORS, str(error)):
            return Transient(reason)
        return self.refusal(reason)
