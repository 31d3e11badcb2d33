"""The syntax that systemd's network files and NetworkManager's keyfiles share."""

from collections.abc import Iterable

from ebc_core.runtime.network_files import HEADER

Pairs = list[tuple[str, object]]
Section = tuple[str, Pairs]


def text(sections: Iterable[Section]) -> str:
    """A value of None or "" leaves its key out, and a section with no keys is left out too."""
    lines = [HEADER]
    for name, pairs in sections:
        if given := [(key, value) for key, value in pairs if value not in (None, "")]:
            lines.append(f"\n[{name}]\n")
            lines += [f"{key}={_spelling(value)}\n" for key, value in given]
    return "".join(lines)


def _spelling(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def when(condition: object, value: object) -> object:
    return value if condition else None
