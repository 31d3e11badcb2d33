"""MySQL and MariaDB: mysql://USER:PASSWORD@HOST:PORT/DB, or k3s's …@tcp(HOST:PORT)/DB."""

import re
import ssl
from typing import Any
from urllib.parse import parse_qsl, unquote

from ebc_cluster.datastore import CONNECT_TIMEOUT
from ebc_cluster.datastore.sql import Sql, split_login
from ebc_cluster.datastore.tls import context
from ebc_cluster.host.member import split_host_port
from ebc_core.runtime.errors import Failure, missing_library
from ebc_core.runtime.retry import Transient
from ebc_core.sections.cluster import Cluster

try:
    import pymysql
except ImportError:
    raise missing_library("this datastore", "PyMySQL", "mysql") from None

# Too many connections, shutting down, a lock wait, a deadlock, read-only, not ready, killed.
_TRANSIENT_ERRORS = (1040, 1053, 1205, 1213, 1290, 1047, 1927)
_CLIENT_ERRORS = range(2000, 3000)
_URL = (
    r"(?:unix\((?P<socket>[^)]+)\)|(?:tcp\()?(?P<host>(?:[\w.-]*|\[[\w:.]+\])(?::\d{1,5})?)\)?)"
    r"(?:/(?P<database>[^?]*))?(?:\?(?P<query>.*))?"
)


class Mysql(Sql):
    driver, blob = pymysql, "LONGBLOB"
    has_table = (
        "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?"
    )

    def __init__(self, url: str, settings: Cluster) -> None:
        user, password, rest = split_login(url)
        if not (parts := re.fullmatch(_URL, rest)):
            raise Failure("cluster.datastore must look like mysql://USER:PASSWORD@HOST:PORT/DB")
        host, port = split_host_port(parts["host"] or "localhost", 3306)
        if port > 65535:
            raise Failure("the port in cluster.datastore is over 65535")
        database = unquote(parts["database"] or "kubernetes")  # k3s's default.
        self.name = f"mysql://{parts['socket'] or f'{host}:{port}'}/{database}"
        self._options: dict[str, Any] = {
            "host": host,
            "port": port,
            "unix_socket": parts["socket"],
            "user": user,
            "password": password.encode(),
            "database": database,
            "ssl": _tls(dict(parse_qsl(parts["query"] or "")), settings),
        }

    def connect(self, to_write: bool) -> Any:
        waits: dict[str, Any] = {"connect_timeout": CONNECT_TIMEOUT, "read_timeout": 60}
        return pymysql.connect(autocommit=True, binary_prefix=True, **waits, **self._options)

    def failure(self, error: Exception) -> Failure:
        code, reason = error.args[0] if error.args else 0, error.args[-1] if error.args else error
        is_away = code in _TRANSIENT_ERRORS or code in _CLIENT_ERRORS
        return Transient(str(reason)) if is_away else self.refusal(reason)


def _tls(query: dict[str, str], settings: Cluster) -> ssl.SSLContext | None:
    """Return the TLS context that the Go driver's option `tls` asks for, or None for no TLS."""
    mode = query.get("tls", "true" if settings.datastore_cafile else "false")
    if mode not in ("true", "false", "skip-verify") or any("ssl" in key.lower() for key in query):
        raise Failure("for TLS, a MySQL URL takes ?tls=true or ?tls=skip-verify, and nothing else")
    if mode == "false" and not settings.datastore_certfile:
        return None
    made = context(settings)
    if mode == "skip-verify":
        made.check_hostname, made.verify_mode = False, ssl.CERT_NONE
    return made
