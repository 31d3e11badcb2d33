"""The steps that are taken once on a machine, and not at every apply. `reset` forgets them."""

from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from ebc_core import state
from ebc_core.state import in_force


class Password(Struct, frozen=True, omit_defaults=True):
    """What settings last said of an account's password. Its user may have changed it since."""

    digest: str | None = None  # Of `password-hash`.
    is_locked: bool | None = None
    undo: "Undo | None" = None  # Kept until the run that changed the password has succeeded.


class Undo(Struct, frozen=True):
    field: str  # The account's password in /etc/shadow, before the change.
    last_change: str  # The next column, where 0 means expired.
    new_digest: str  # Of the field after the change.
    earlier: Password


class _Record(Struct, frozen=True, omit_defaults=True):
    done: list[str]
    passwords: dict[str, Password] = {}
    joined: list[str] = []  # USER:GROUP for each membership that given.json does not have yet.


class Once:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self.passwords: dict[str, Password] = {}  # As they will be after this run.
        self.joined: set[str] = set()

    @cached_property
    def stored(self) -> _Record:
        return _read()

    def is_due(self, step: str) -> bool:
        """Whether no earlier run took this step. If none did, `save` counts it as taken."""
        if step in self.stored.done:
            return False
        self._taken.add(step)
        return True

    def begin(self) -> None:
        """Record the changes to accounts before they are made, so that a kill hides none."""
        if self.passwords or self.joined:
            old = _read()
            joined = sorted({*old.joined, *self.joined})
            state.write_struct(
                state.DONE_ONCE, _Record(old.done, old.passwords | self.passwords, joined)
            )

    def save(self) -> None:
        if self._taken or self.passwords:
            old = _read()
            new = self.passwords if in_force.is_being_replaced() else _for_good(self.passwords)
            done = sorted({*old.done, *self._taken})
            state.write_struct(state.DONE_ONCE, _Record(done, old.passwords | new, old.joined))


def settle() -> None:
    """Drop what only a failure would have needed. The delivered settings have been applied."""
    if (old := _read()).passwords or old.joined:
        state.write_struct(state.DONE_ONCE, _Record(old.done, _for_good(old.passwords)))


def _for_good(passwords: dict[str, Password]) -> dict[str, Password]:
    return {name: replace(each, undo=None) for name, each in passwords.items()}


def _read() -> _Record:
    return state.read_struct(state.DONE_ONCE, _Record) or _Record([])
