"""What earlier runs did, where the tree cannot tell.

Each path has marks:

- `file:DIGEST` or `link:DIGEST`: we made this, so it may be replaced although overwrite is false.
- `append:OFFSET:SIZE:DIGEST` and `line:TEXT`: what we added to a file that others write too.
- `setting:DIGEST:ORIGIN`: a host setting in the settings file ORIGIN wrote this.
- `emptied`: this directory has been emptied once.

`pending` lists the changed paths that the running system has not been told of yet.
"""

from collections.abc import Iterable

from ebc_core.runtime import planning
from ebc_core.state import journal_record
from ebc_core.state.journal_record import Record

EMPTIED = "emptied"
# Marks of these kinds last until `record` replaces them. Others last until the path is next marked.
_LASTING = ("append", "line", "setting")


class _Foreseen:
    """In a plan, this stands for the file."""

    record: Record | None = None


class Journal:
    def __init__(self) -> None:
        plan = planning.current()
        stored = (plan and plan.memory(_Foreseen).record) or journal_record.read()
        self._stored = stored or Record({}, [])
        self.pending = self._stored.pending
        self._kinds = {_kind(mark) for marks in self._stored.paths.values() for mark in marks}
        self.marks: dict[str, list[str]] = {}  # As they will be once the plan is carried out.

    def earlier(self, path: str) -> list[str]:
        return self._stored.paths.get(path, [])

    def recorded(self, path: str, kind: str) -> list[str]:
        """What follows `KIND:` in each of the path's earlier marks of that kind."""
        return [mark.partition(":")[2] for mark in self.earlier(path) if _kind(mark) == kind]

    def has_any(self, kind: str) -> bool:
        """Whether any path had a mark of this kind when the run began."""
        return kind in self._kinds

    def mark(self, path: str, *marks: str) -> None:
        if path not in self.marks:
            self.marks[path] = [mark for mark in self.earlier(path) if _kind(mark) in _LASTING]
        self.marks[path].extend(marks)

    def record(self, path: str, kind: str, values: Iterable[str]) -> None:
        """Replace the path's marks of one kind."""
        marks = [f"{kind}:{value}" for value in values]
        present = self.marks.get(path, self.earlier(path))
        if marks or any(_kind(mark) == kind for mark in present):
            self.mark(path)
            self.marks[path] = [mark for mark in self.marks[path] if _kind(mark) != kind] + marks

    def size(self, changing: Iterable[str]) -> int:
        """At most how many bytes `begin` writes."""
        marks = [*self._stored.paths.items(), *self.marks.items()]
        texts = [*self.pending, *changing, *(x for path, each in marks for x in (path, *each))]
        return sum(len(text.encode(errors="replace")) + 32 for text in texts)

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
        """Note that a directory has moved with all that is in it, or has been removed."""
        inside = [path for path in self._stored.paths if f"{path}/".startswith(f"{old}/")]
        moved = {new + path[len(old) :]: self.earlier(path) for path in inside if new}
        self._save({path: [] for path in inside} | moved)

    def activated(self) -> None:
        self.pending = []
        self._save({})

    def _save(self, marks: dict[str, list[str]]) -> None:
        paths = {path: each for path, each in (self._stored.paths | marks).items() if each}
        if (record := Record(paths, self.pending)) != self._stored:
            if plan := planning.current():
                plan.memory(_Foreseen).record = record
            else:
                journal_record.write(record)
            self._stored = record


def _kind(mark: str) -> str:
    return mark.partition(":")[0]
