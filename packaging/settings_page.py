"""Writes docs/reference/settings.md, from the JSON Schema of the settings.

A key's sentence is the docstring under its field.
"""

import json
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from ebc_core.schema.json_schema import json_schema
from ebc_core.settings import index
from ebc_core.settings.tree import Table

PAGE = Path(__file__).parents[1] / "docs/reference/settings.md"
_INTRODUCTION = """# Settings

<!-- `make format` writes this page from the docstrings in core/ebc_core. -->

{contents}

All keys are under `settings`. A key takes text, unless another type is named. A boolean is false by
default, unless it is marked unset. A set is a list that [later layers](user-data.md) can add to. An
unknown key under `provision` or `cluster` is an error.
"""

# The sections that each part of the page describes. The keys outside `provision` go to the first.
_TOPICS = {
    "The host": "host_names timezone locale keyboard ca_certificates ntp",
    "Files and units": "files units",
    "Users and SSH": "accounts ssh",
    "Network": "network",
    "Disks": "grow_root storage",
    "Packages and commands": "packages commands",
    "The boot": "gathering includes cloud_config console report fetch",
}
# What names an entry of a table, where that is not a NAME.
_ENTRY_NAMES = {
    **dict.fromkeys(("files", "directories", "links", "mounts", "swap"), '"PATH"'),
    **dict.fromkeys(("disks", "filesystems"), '"DEVICE"'),
    "host-keys": "TYPE",
}
_TYPES = {"string": "text", "object": "table"}
_SOURCE, _LINKS = "Resource", ("Ethernet", "Bond", "Vlan", "Bridge")
_NEEDS_NETPLAN = " Needs netplan."
_INTERNAL = " Do not set this yourself."
# A table's sentence that says no more than its heading, such as "Groups, by name."
_LIKE_THE_HEADING = re.compile(r"[\w ]{1,24}, by (?:name|absolute path|device)\.")
_WIDTH = 120
_ABOUT_LINKS = """### A link's keys

[netplan's reference](https://netplan.readthedocs.io/en/stable/netplan-yaml/) and
`early-boot-config schema` describe these, and the keys inside them. Those in italics need netplan
in the image.
"""


def _options(declared: Table) -> list[Table]:
    """Return the forms that a value may take, without null and the `false` that withdraws."""
    if "anyOf" in declared:
        return [option for each in declared["anyOf"] for option in _options(each)]
    return [] if declared.get("type") == "null" or declared.get("const") is False else [declared]


def _struct(option: Table) -> str:
    return str(option.get("$ref", "").rpartition("/")[2])


def _inner_structs(path: str, declared: Table) -> Iterator[tuple[str, str]]:
    """Yield the path and the name of each struct that a key's value may be or hold."""
    for option in _options(declared):
        if "$ref" in option:
            yield path, _struct(option)
        elif "items" in option:
            yield from _inner_structs(path, option["items"])
        elif isinstance(entry := option.get("additionalProperties"), dict):
            name = _ENTRY_NAMES.get(path.rpartition(".")[2], "NAME")
            yield from _inner_structs(f"{path}.{name}", entry)


def _forms(declared: Table) -> list[str]:
    """Return the name of each type, and each fixed value, that a key takes."""
    options, forms = _options(declared), []
    is_set = any(x.get("additionalProperties") == {"type": ["boolean", "string"]} for x in options)
    for option in options[:-1] if is_set else options:
        if "enum" in option:
            forms += [f"`{value}`" for value in sorted(option["enum"]) if value != ""]
        elif _struct(option) in (_SOURCE, "Download"):
            forms.append("[source](#sources)")
        elif option.get("type") == "array":
            has_sources = "[source](#sources)" in _forms(option.get("items", {}))
            forms.append("set" if is_set else "list of texts or sources" if has_sources else "list")
        else:
            kind: str = option.get("type", "object")
            forms.append(_TYPES.get(kind, kind))
    return list(dict.fromkeys(forms))


def _type_and_default(declared: Table, is_required: bool) -> str:
    """Return the brackets after a key's name. Plain text with no default needs none."""
    *others, last = forms = _forms(declared)
    notes = [f"{', '.join(others)} or {last}"] if others else [last] * (last != "text")
    default = declared.get("default")
    if is_required:
        notes.append("required")
    elif default is None:
        notes += ["unset"] * ("boolean" in forms)
    elif default is not False and default not in ("", []) and not isinstance(default, dict):
        notes.append(f"default `{default if isinstance(default, str) else json.dumps(default)}`")
    return f" ({'; '.join(notes)})" if notes else ""


def _wrapped(line: str) -> str:
    indent = "  " * line.startswith("- ")
    return textwrap.fill(
        line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _names(keys: list[str]) -> str:
    return ", ".join(f"`{key}`" for key in keys)


class _Writer:
    """Describes each key once. A table that shares it with an earlier one points there."""

    def __init__(self, structs: Table) -> None:
        self.structs = structs
        self.described_in: dict[str, str] = {}

    def keys(self, path: str, struct: str, only: list[str] | None = None) -> tuple[str, str]:
        """Return the list of a table's own keys, and the headings of the tables inside it."""
        lines, inside = [], ""
        shared: dict[str, list[str]] = {}
        for key, declared in self.structs[struct]["properties"].items():
            name, sentence = f"{path}.{key}".lstrip("."), declared["description"]
            if (only is not None and key not in only) or sentence.endswith(_INTERNAL):
                continue
            place = "a source" if struct == _SOURCE else f"`{path}`"
            first = self.described_in.setdefault(json.dumps([key, declared]), place)
            if first != place:
                shared.setdefault(first, []).append(key)
                continue
            tables = [x for x in _inner_structs(name, declared) if x[1] not in (_SOURCE, *_LINKS)]
            is_required = key in self.structs[struct].get("required", ())
            if tables and _forms(declared) == ["table"] and not is_required:
                inside += self.table(*tables[0], sentence)
                continue
            kind = _type_and_default(declared, is_required)
            lines.append(f"- `{key if only is None else name}`{kind}: {sentence}\n")
            inside += "".join(self.table(*each) for each in tables)
        for first, keys in shared.items():
            names = "The other keys" if len(keys) > 6 else _names(keys)
            lines.append(f"- {names}: as in {first}.\n")
        return "".join(lines), inside

    def table(self, path: str, struct: str, sentence: str = "") -> str:
        """Return a table's heading and keys, and the tables inside it."""
        if (first := self.described_in.setdefault(struct, path)) != path:
            pointer = f"\n### `{path}`\n\n{sentence} Its keys are those of `{first}`.\n"
            return pointer if sentence else ""
        own, inside = self.keys(path, struct)
        sentence = "" if _LIKE_THE_HEADING.fullmatch(sentence) else sentence
        paragraphs = "".join(f"\n{each}\n" for each in (sentence, own.rstrip()) if each)
        return f"\n### `{path}`\n{paragraphs}{inside}"

    def links(self) -> str:
        """Return netplan's keys for a link, by name alone."""
        kinds = {f"`{name.lower()}s`": self.structs[name]["properties"] for name in _LINKS}
        common = {k: v for k, v in kinds["`bonds`"].items() if all(k in x for x in kinds.values())}
        rows = {"Every link": common}
        for kind, keys in kinds.items():
            rows[kind] = {key: declared for key, declared in keys.items() if key not in common}
        lines = []
        for title, keys in rows.items():
            names = (
                f"*`{key}`*" if declared["description"].endswith(_NEEDS_NETPLAN) else f"`{key}`"
                for key, declared in keys.items()
            )
            lines.append(f"- {title}: {', '.join(names)}\n")
        return f"\n{_ABOUT_LINKS}\n{''.join(lines)}"


def text() -> str:
    structs = json_schema()["$defs"]
    writer = _Writer(structs)
    parts: dict[str, str] = {}
    if unplaced := set(index.PHASE_OF) - set(" ".join(_TOPICS.values()).split()):
        sys.exit(f"add {', '.join(sorted(unplaced))} to _TOPICS in {__file__}")
    sources, _ = writer.keys("", _SOURCE)
    top = structs["AllSettings"]["properties"]
    outside = [key for key in top if key not in ("provision", "cluster")]
    for title, sections in _TOPICS.items():
        keys = [key for key, section in index.SECTION_OF.items() if section in sections.split()]
        found = [] if parts else [writer.keys("", "AllSettings", outside)]
        found.append(writer.keys("provision", "Provision", keys))
        own, inside = map("".join, zip(*found, strict=True))
        parts[title] = (f"\n{own}" if own else "") + inside
    parts["Network"] += writer.links()
    parts["Sources"] = f'\nA source is a table, such as `{{ source = "URL" }}`.\n\n{sources}'
    parts["The cluster"] = writer.table("cluster", "Cluster", top["cluster"]["description"])
    contents = ",\n".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in parts)
    body = "".join(f"\n## {title}\n{part}" for title, part in parts.items())
    page = _INTRODUCTION.format(contents=contents) + body
    return "".join(f"{_wrapped(line)}\n" for line in page.splitlines())


if __name__ == "__main__":
    PAGE.write_text(text())
