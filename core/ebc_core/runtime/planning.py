"""Whether this code is working out a plan, which asks what root would do on the booted machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

_Kept = TypeVar("_Kept")


class Plan:
    def __init__(self) -> None:
        self.unreadable: set[str] = set()  # The paths that it had to do without.
        self._kept: dict[type, Any] = {}

    def memory(self, kind: type[_Kept]) -> _Kept:
        """Return the plan's one instance of a class, which stands for what a run would store."""
        if kind not in self._kept:
            self._kept[kind] = kind()
        kept: _Kept = self._kept[kind]
        return kept


_current: ContextVar[Plan | None] = ContextVar("plan", default=None)
current = _current.get


@contextmanager
def started() -> Iterator[Plan]:
    token = _current.set(plan := Plan())
    try:
        yield plan
    finally:
        _current.reset(token)


def is_on() -> bool:
    return current() is not None


def pass_over_unreadable(error: PermissionError, name: str) -> None:
    """Raise the error, unless this is a plan. That takes a path that it cannot read as empty."""
    if not (plan := current()):
        raise error
    plan.unreadable.add(name)
