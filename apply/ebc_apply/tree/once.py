"""The steps that are taken once on a machine, and not at every apply. `reset` forgets them."""

import msgspec

from ebc_core import state


class _Record(msgspec.Struct, frozen=True):
    done: list[str]


class Once:
    def __init__(self) -> None:
        self._taken: set[str] = set()

    def is_due(self, step: str) -> bool:
        """Whether no earlier run took this step. If none did, `save` counts it as taken."""
        if step in self._done():
            return False
        self._taken.add(step)
        return True

    def save(self) -> None:
        if self._taken:
            state.write_struct(state.DONE_ONCE, _Record(sorted({*self._done(), *self._taken})))

    def _done(self) -> list[str]:
        record = state.read_struct(state.DONE_ONCE, _Record)
        return record.done if record else []
