"""Writes docs/stored-files.md, from the table of stored files."""

from pathlib import Path

from ebc_core.state import table

PAGE = Path(__file__).parents[1] / "docs/stored-files.md"
_INTRODUCTION = f"""# Stored files

<!-- `make format` writes this page from core/ebc_core/state/table.py. -->

A name without a leading slash is under `{table.DIRECTORY}`, which only root can enter.
A file is replaced by a rename, so a kill leaves its old content or its new.

Each JSON file but `settings.json` has a format version. Every later release opens what
an earlier one stored. A command that finds a file damaged names it; restore or remove that file.

The version is 1, or 2 where `delivery.json` or `access.json` has `"="` in place of a text that
`settings.json` holds. So [a secret](secrets.md#what-stays-on-the-machine) is stored once.

`seal` removes all that `reset` does.

| File | Removed by | Content |
|---|---|---|
"""


def text() -> str:
    return _INTRODUCTION + "".join(
        f"| `{path.removeprefix(f'{table.DIRECTORY}/')}` | {lifetime} | {content} |\n"
        for path, lifetime, content in table.TABLE
    )


if __name__ == "__main__":
    PAGE.write_text(text())
