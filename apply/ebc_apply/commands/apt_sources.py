"""Reading and editing the text of apt's sources, as single lines or as deb822 stanzas."""

import re
from collections.abc import Callable
from typing import NamedTuple

_LINE = re.compile(
    r"[ \t]*(?P<type>deb|deb-src)[ \t]+(?:\[(?P<options>[^]\n]*)\][ \t]*)?"
    r"(?P<url>[^\s[]\S*)[ \t]+(?P<suite>\S+)(?P<rest>.*)"
)
_STANZA = re.compile(r"(?m)(?:^[ \t]*\S.*\n?)+")
_SIGNED_BY = re.compile(r"(?i)(?<!\S)signed-by=(\S*)")


class Entry(NamedTuple):
    urls: tuple[str, ...]
    suites: tuple[str, ...]
    components: tuple[str, ...]
    signed_by: str


def is_deb822(text: str) -> bool:
    return bool(re.search(r"(?mi)^Types:", text))


def entries(text: str) -> list[Entry]:
    found: list[Entry] = []

    def note(entry: Entry) -> Entry:
        found.append(entry)
        return entry

    edited(text, note)
    return found


def edited(text: str, change: Callable[[Entry], Entry]) -> str:
    """Return the text with the URLs, the suites and the key that `change` gives each entry.

    An entry that is left with no suite becomes a comment.
    """
    if is_deb822(text):
        return _STANZA.sub(lambda stanza: _edited_stanza(stanza[0], change), text)
    return "\n".join(_edited_line(line, change) for line in text.split("\n"))


def commented_out(text: str) -> str:
    return re.sub(r"(?m)^(?=[ \t]*[^\s#])", "# ", text)


def _edited_line(line: str, change: Callable[[Entry], Entry]) -> str:
    if not (found := _LINE.match(line)):
        return line
    options, components = found["options"] or "", found["rest"].partition("#")[0].split()
    signed_by = ",".join(_SIGNED_BY.findall(options))
    old = Entry((found["url"],), (found["suite"],), tuple(components), signed_by)
    if (new := change(old)) == old:
        return line
    if not new.suites:
        return commented_out(line)
    words = _SIGNED_BY.sub("", options).split()
    words += [f"signed-by={','.join(new.signed_by.split())}"] if new.signed_by else []
    options = f"[{' '.join(words)}] " if words else ""
    return f"{found['type']} {options}{new.urls[0]} {found['suite']}{found['rest']}"


def _edited_stanza(stanza: str, change: Callable[[Entry], Entry]) -> str:
    def words(name: str) -> tuple[str, ...]:
        found = _field(name).search(stanza)
        return tuple(found[1].split()) if found else ()

    old = Entry(words("URIs"), words("Suites"), words("Components"), " ".join(words("Signed-By")))
    if not (old.urls and old.suites):
        return stanza
    if not (new := change(old)).suites:
        return commented_out(stanza)
    if new.suites != old.suites:
        stanza = _with_field(stanza, "Suites", " ".join(new.suites))
    if new.urls != old.urls:
        stanza = _with_field(stanza, "URIs", " ".join(new.urls))
    if new.signed_by != old.signed_by:
        stanza = _with_field(stanza, "Signed-By", new.signed_by)
    return stanza


def _field(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?mi)^{name}:(.*(?:\n[ \t]+\S.*)*)")


def _with_field(stanza: str, name: str, value: str) -> str:
    if found := _field(name).search(stanza):
        return f"{stanza[: found.start()]}{name}: {value}{stanza[found.end() :]}"
    body = stanza.rstrip("\n")
    return f"{body}\n{name}: {value}{stanza[len(body) :]}"
