"""What a dangerous step checks first. The running cluster outranks what the datastore says.

Each `against_…` function only looks, and yields its objections as sentences. `founding` keeps a
second cluster from starting, `quorum` keeps etcd working, and `keys` keeps servers trusting each
other.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure


def refuse(objections: Iterable[str], force: bool) -> None:
    """Fail with the objections, if there are any. With --force, they are only warnings."""
    found = list(objections)
    if found and not force:
        raise Failure(f"{'. Also, '.join(found)}. With --force, this is only a warning")
    for objection in found:
        log.warn(objection)


@contextmanager
def unless_forced(force: bool) -> Iterator[None]:
    """Treat a failure of the block as an objection."""
    try:
        yield
    except Failure as failure:
        refuse([str(failure)], force)
