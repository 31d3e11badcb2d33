"""Writes docs/reference/stored-files.md, from the table of stored files."""

import textwrap
from pathlib import Path

from ebc_core.state import table

PAGE = Path(__file__).parents[1] / "docs/reference/stored-files.md"
_INTRODUCTION = f"""# Stored files

<!-- `make format` writes this page from core/ebc_core/state/table.py. -->

A name without a leading slash is under `{table.DIRECTORY}`, which only root can enter.
Every later release opens what an earlier one stored. If a command names a damaged file, restore or
remove it.

Each JSON file but `settings.json` has a format version. That is 1, or 2 where `delivery.json` or
`access.json` has `"="` in place of a text that `settings.json` holds, so that a secret is stored
once.
"""
_HEADINGS = {
    table.RESET: "Removed by `reset` and `seal`",
    table.SEAL: "Removed by `seal`",
    table.NOTHING: "Kept",
    table.REBOOT: "Gone after a reboot",
}


def _item(path: str, content: str) -> str:
    line = f"- `{path.removeprefix(f'{table.DIRECTORY}/')}`: {content.removesuffix('.')}."
    return textwrap.fill(line, 120, subsequent_indent="  ", break_on_hyphens=False) + "\n"


def text() -> str:
    parts = {lifetime: f"\n## {heading}\n\n" for lifetime, heading in _HEADINGS.items()}
    for path, lifetime, content in table.TABLE:
        parts[lifetime] += _item(path, content)
    return _INTRODUCTION + "".join(parts.values())


if __name__ == "__main__":
    PAGE.write_text(text())
