"""What earlier runs did, where the tree cannot tell.

Each path has marks: `file:` or `link:` and a digest (we made this, so it may be replaced although
overwrite is false), `append:OFFSET:SIZE:DIGEST`, `line:TEXT`, and `emptied`. `pending` lists the
changed paths that the running system has not been told of yet.
"""

from collections.abc import Iterable

from ebc_core.runtime import state

EMPTIED = "emptied"


class Journal:
    def __init__(self) -> None:
        self._stored = state.read_record(state.APPLY_JOURNAL) or {"paths": {}, "pending": []}
        self.pending: list[str] = self._stored["pending"]
        self.marks: dict[str, list[str]] = {}  # As they will be once the plan is carried out.

    def earlier(self, path: str) -> list[str]:
        marks: list[str] = self._stored["paths"].get(path, [])
        return marks

    def mark(self, path: str, *marks: str) -> None:
        self.marks.setdefault(path, []).extend(marks)

    def begin(self, changing: Iterable[str]) -> None:
        """Until `end`, a path may be in its old state or its new one, so both are recorded."""
        self.pending = list(dict.fromkeys([*self.pending, *changing]))
        self._save(
            {
                path: list(dict.fromkeys([*self.earlier(path), *(m for m in new if m != EMPTIED)]))
                for path, new in self.marks.items()
            }
        )

    def end(self) -> None:
        self._save(self.marks)
        self.marks = {}

    def move(self, old: str, new: str | None) -> None:
        """A directory has moved with all that is in it, or has been removed."""
        inside = [path for path in self._stored["paths"] if f"{path}/".startswith(f"{old}/")]
        moved = {new + path[len(old) :]: self.earlier(path) for path in inside if new}
        self._save({path: [] for path in inside} | moved)

    def activated(self) -> None:
        self.pending = []
        self._save({})

    def _save(self, marks: dict[str, list[str]]) -> None:
        paths = {path: each for path, each in (self._stored["paths"] | marks).items() if each}
        if (record := {"paths": paths, "pending": self.pending}) != self._stored:
            state.write_record(state.APPLY_JOURNAL, record)
            self._stored = record
