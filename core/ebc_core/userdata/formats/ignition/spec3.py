"""Spec 3: entries with one key merge field by field, and the child wins."""

from collections.abc import Sequence

from ebc_core.net import resource
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import PATH_TABLES
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.ignition.config import Config
from ebc_core.userdata.formats.ignition.entries import Entry, entries
from ebc_core.userdata.formats.ignition.storage import Mounts


def combine(configs: Sequence[Config]) -> list[Entry]:
    merged: dict[tuple[str, str], Entry] = {}
    for config in configs:
        seen = set()
        for entry in entries(config, Mounts()):
            key = ("path" if entry.section in PATH_TABLES else entry.section, entry.key)
            if key in seen:
                raise Failure(f"{entry.place} is given twice, which spec 3 forbids; keep one")
            seen.add(key)
            parent = merged.get(key)
            if parent is not None and parent.section == entry.section:
                if entry.section == "files":
                    _note_inheritance(parent, entry)
                _overlay(parent.fields, entry.fields)
                entry = entry._replace(fields=parent.fields)
            merged[key] = entry
    for entry in merged.values():
        _fill_in(entry)
    return list(merged.values())


def _overlay(parent: Table, child: Table) -> None:
    for key, value in child.items():
        if isinstance(value, dict):
            _overlay(parent.setdefault(key, {}), value)
        elif isinstance(value, list):
            parent.setdefault(key, []).extend(value)
        else:
            parent[key] = value


def _note_inheritance(parent: Entry, child: Entry) -> None:
    """A new source keeps the parent's hash and compression. The spec says so; few expect it."""
    old, new = parent.fields.get("contents", {}), child.fields.get("contents", {})
    for key in ("compression", "hash"):
        if old.get(key) and key not in new and new.get("source") not in (None, old.get("source")):
            fix = '"compression": ""' if key == "compression" else "its own hash"
            note = f"{child.place} inherits its {key} from {parent.source}; give it {fix}"
            is_plain = resource.is_inline(new["source"]) and not _is_gzip(new["source"])
            if key == "compression" and is_plain:
                raise Failure(f"{note}, since its content is not gzip")
            log.warn(note)


def _is_gzip(url: str) -> bool:
    return resource.payload(url).startswith(b"\x1f\x8b")


def _fill_in(entry: Entry) -> None:
    fields = entry.fields
    if entry.section == "units" and not fields.get("contents"):
        fields.pop("contents", None)
    if entry.section == "files" and "source" not in fields.get("contents", {}):
        if fields.pop("overwrite", False) or fields.pop("contents", {}).get("hash"):
            raise Failure(f"{entry.place} has overwrite or a hash, but no contents.source")
    elif entry.section in ("files", "links"):
        fields.setdefault("overwrite", False)
