"""The usual mistakes in a unit's text, which systemd passes over with a line in its journal."""

import difflib
import re
from collections.abc import Iterator

# The keys that people write most. Any other is taken on trust, unless it is nearly one of these.
_COMMON_KEYS = {
    "Unit": "Description Documentation After Before Wants Requires Conflicts PartOf BindsTo",
    "Install": "WantedBy RequiredBy",
    "Service": """ExecStart ExecStartPre ExecStartPost ExecStop ExecStopPost ExecReload Restart
        RestartSec RemainAfterExit""",
    "Timer": "OnCalendar OnBootSec OnActiveSec OnUnitActiveSec OnUnitInactiveSec",
}
_SECTION_OF = {key: section for section, keys in _COMMON_KEYS.items() for key in keys.split()}
_KNOWN = {
    key.lower(): key
    for key in (
        *_SECTION_OF,
        *("Environment", "EnvironmentFile", "WorkingDirectory", "User", "Group", "Type"),
        *("BindTo", "ExecReloadPost"),
    )
}


def faults(unit: str, text: str) -> Iterator[str]:
    """Describe each line that systemd would ignore. No value is quoted, since it may be secret."""
    sections = ("Unit", "Install", unit.rpartition(".")[2].capitalize())
    section, continues = None, False
    for number, line in enumerate(map(str.strip, text.removeprefix("\ufeff").split("\n")), 1):
        if line.startswith(("#", ";")):
            continue
        is_rest, continues = continues, line.endswith("\\")
        fault = None
        if is_rest or not line:
            continue
        if header := re.fullmatch(r"\[([\w -]{0,40})\]", line):
            section = header[1]
            if section not in sections and not section.startswith("X-"):
                fault = f"the section [{section}] is none of {', '.join(sections)}"
        elif "=" not in line:
            fault = "it is neither a [Section] nor KEY=VALUE"
        elif section is None:
            fault = "it comes before any [Section]"
        elif section in sections:
            fault = _key_fault(line.partition("=")[0].strip(), section)
        if fault:
            yield f"has a line that systemd ignores, number {number} of its text: {fault}"


def _key_fault(key: str, section: str) -> str | None:
    if (home := _SECTION_OF.get(key, section)) != section and section != "Socket":
        return f"{key} belongs in [{home}]"
    near = difflib.get_close_matches(key[:40].lower(), _KNOWN, n=1, cutoff=0.88)
    if near and key != _KNOWN[near[0]] and not key.startswith("X-"):
        return f"did you mean {_KNOWN[near[0]]}?"
    return None
