"""The database that the servers share: a few values, each replaced only by compare-and-swap."""

import queue
import threading
from collections.abc import Callable
from typing import Protocol, TypeVar

from ebc_core import state
from ebc_core.runtime import node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.retry import Transient, retry
from ebc_core.sections.cluster import Cluster

_Result = TypeVar("_Result")
K3S_PREFIX = "/bootstrap"
CONNECT_TIMEOUT = 5
_LONGEST_CALL = 30


class Backend(Protocol):
    """A call raises Transient if the server is unreachable or busy, and Failure if it refuses."""

    name: str  # For messages, and to tell one datastore from another. Holds no password.

    def get(self, key: str) -> bytes | None: ...

    def swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        """Store `new` only if the value is still `old` (None for absent). `new` is never `old`."""

    def k3s_rows(self) -> dict[str, bytes]:
        """k3s's live values under K3S_PREFIX."""


def backend(settings: Cluster, from_source: str = "") -> Backend:
    """Return the backend for the datastore's URL.

    Only the driver in use is imported: some are optional, and all are slow to load.
    """
    url = from_source or str(settings.datastore or "").strip()
    if url.startswith(("http://", "https://")):
        from ebc_cluster.datastore.etcd import Etcd

        return Etcd(url, settings)
    if url.startswith(("postgres://", "postgresql://")):
        from ebc_cluster.datastore.postgres import Postgres

        return Postgres(url, settings)
    if not url or url.startswith("sqlite://"):
        from ebc_cluster.datastore.sqlite import Sqlite

        default = node.path(state.CLUSTER_DATASTORE)
        return Sqlite(url or f"sqlite://{default}", not url)
    from ebc_cluster.datastore.mysql import Mysql

    return Mysql(url, settings)


def call(store: Backend, action: Callable[[], _Result], seconds: float | None = None) -> _Result:
    """Retry to a deadline, which holds even if a driver hangs. A swap that lands late is safe."""
    deadline = Deadline(seconds)

    def attempt() -> _Result:
        outcome: queue.SimpleQueue[list[_Result] | Exception] = queue.SimpleQueue()

        def work() -> None:
            try:
                outcome.put([action()])
            except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
                outcome.put(error)

        threading.Thread(target=work, daemon=True).start()
        try:
            result = outcome.get(timeout=deadline.cap(_LONGEST_CALL))
        except queue.Empty:
            raise Transient("no reply in time") from None
        if isinstance(result, Exception):
            raise result
        return result[0]

    return retry(attempt, f"the datastore {store.name}", deadline)
