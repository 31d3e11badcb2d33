"""How a file's text changes, as far as that may be shown."""

import difflib
import re

from ebc_apply.plan_report import PathChange, PathState
from ebc_cli import masking
from ebc_core.runtime import report

_MOST_LINES_TO_MATCH = 1000  # difflib's time grows with the square of this.
# Closed to others because sshd and sudo demand it, and not because they hold secrets.
_NO_SECRET = r"/authorized_keys2?$|^/etc/sudoers(\.d/|$)|/early-boot-config-[^/]*\.nmconnection$"


def of(change: PathChange, reveal: bool) -> list[str]:
    new = change.new
    if new is None or new.kind != "file" or change.action == "adjust":
        return []
    if all(key[:2] == ["provision", "users"] and len(key) == 3 for key in change.keys or [[]]):
        return []  # A copy from the skeleton, or a file in a home that moves.
    old = change.old if change.old and change.old.kind == "file" else None
    sides = [old, new] if old else [new]
    size = report.count(new.size, "byte")
    if not reveal and any(_is_secret(change.path, side) for side in sides):
        return [f"<{size}, hidden>"]
    if any(side.text is None for side in sides):
        return [f"<{size}; binary, long or unreadable, so there is no diff>"]
    lines = _unified(_lines(old) if old else [], _lines(new))
    if reveal:
        return lines
    secret = {line for side in sides for line in masking.values_on_later_lines(_lines(side))}
    return [
        line[:1] + (masking.HIDDEN if line[1:] in secret else masking.masked_line(line[1:]))
        for line in lines
    ]


def _is_secret(path: str, state: PathState) -> bool:
    if masking.why_secret(path, state.text or ""):
        return True
    return not int(state.mode, 8) & 0o004 and not re.search(_NO_SECRET, path)


def _lines(state: PathState) -> list[str]:
    text = state.text or ""
    return text.removesuffix("\n").split("\n") if text else []


def _unified(old: list[str], new: list[str]) -> list[str]:
    if old == new:
        return ["\\ only the last line break differs"] if old else []
    if not old:
        return [f"+{line}" for line in new]
    # The lines that both start and end with are cheap to set aside, leaving two for context.
    start = max(0, _in_common(old, new) - 2)
    end = max(0, _in_common(old[start:][::-1], new[start:][::-1]) - 2)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) > _MOST_LINES_TO_MATCH:
        return [
            f"@@ line {start + 1}",
            *(f"-{line}" for line in old),
            *(f"+{line}" for line in new),
        ]
    lines = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(2):
        lines.append(f"@@ line {start + group[0][1] + 1}")
        for tag, old_from, old_to, new_from, new_to in group:
            lines += [("-", " ")[tag == "equal"] + line for line in old[old_from:old_to]]
            lines += [f"+{line}" for line in new[new_from:new_to] if tag != "equal"]
    return lines


def _in_common(one: list[str], other: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
