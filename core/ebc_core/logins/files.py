"""Where the readers of this package get their text: from the disk, or from a planned tree."""

from typing import Protocol


class Files(Protocol):
    def read(self, path: str, /) -> str | None:
        """Return a file's text, or None where there is no regular file."""

    def names(self, folder: str, /) -> list[str]:
        """Return the names in a folder, in order. It need not exist."""
