"""Reading /etc/passwd, /etc/shadow, /etc/group and their kin."""

from functools import cached_property

from ebc_core.logins.files import Files


class Database:
    """One of those files, as lists of fields. It is read when it is first needed."""

    def __init__(self, name: str, files: Files) -> None:
        self.path, self._files = f"/etc/{name}", files

    @cached_property
    def lines(self) -> list[list[str]]:
        lines = (self._files.read(self.path) or "").split("\n")
        return [line.split(":") + [""] * 7 for line in lines if ":" in line]

    @cached_property
    def rows(self) -> dict[str, list[str]]:
        return {row[0]: row for row in reversed(self.lines)}

    def ids(self, column: int = 2) -> dict[str, int]:
        return {
            name: int(row[column]) for name, row in self.rows.items() if row[column].isdecimal()
        }

    def with_member(self, user: str) -> list[str]:
        """Return the groups in /etc/group that list this user."""
        return [name for name, row in self.rows.items() if user in row[3].split(",")]
