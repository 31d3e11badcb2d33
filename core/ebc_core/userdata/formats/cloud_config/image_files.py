"""The image's /etc/cloud/cloud.cfg and cloud.cfg.d, as one document."""

from typing import Any

from ebc_core.runtime import etc_cloud, limits, log
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.userdata.formats.cloud_config import merging, value
from ebc_core.userdata.formats.cloud_config.value import Value
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import Context, Piece


def read(context: Context) -> Value | None:
    """Return the files merged. As in cloud-init, one that cannot be read is left out."""
    merged = None
    for path in etc_cloud.files():
        try:
            document = _parsed(path, context)
            entries = document.entries()
            given = [entries.pop(key) for key in ("merge_how", "merge_type") if key in entries]
            joins_lists = "append" in (merging.rules(*given) or {}).get("list", ())
        except (Failure, OSError) as error:
            log.warn(f"leaving out a file of the image: {describe_error(error)}")
            continue
        merged = _merge(merged or document.holding({}), document.holding(entries), joins_lists)
    return merged


def at(*path: str) -> Value | None:
    """Return one value, for a provider other than the one that gives the layer and its warnings."""
    if not etc_cloud.mentions(path[-1]):
        return None
    with log.errors_only():
        found = read(Context(False, Origin(on_node=True)))
    for key in path:
        found = found.entries().get(key) if found and found.is_mapping else None
    return found


def plain(given: Value) -> Any:
    """Return a value as tables and lists, with each number or flag as the text that was written."""
    if given.is_mapping:
        return {key: plain(x) for key, x in given.entries().items() if x.is_given}
    return list(map(plain, given.items())) if given.is_list else given.text()


def _parsed(path: str, context: Context) -> Value:
    piece = Piece(path, limits.read_node_file(path) or b"")
    if piece.text().lower().replace(" ", "").startswith("##template:jinja"):
        from ebc_core.userdata.envelopes import template  # Slow to load, and seldom needed.

        piece = template.read(piece, context)[0]
    with log.errors_only():  # Its stock text has YAML that would be a slip in user data.
        return value.parse(piece, context)


def _merge(earlier: Value, later: Value, joins_lists: bool) -> Value:
    """Return `later` merged over `earlier`. Mappings merge at any depth, and lists if asked."""
    if joins_lists and earlier.is_list and later.is_list:
        return later.holding([*earlier.items(), *later.items()])
    if not (earlier.is_mapping and later.is_mapping):
        return later
    entries = earlier.entries()
    for key, item in later.entries().items():
        entries[key] = _merge(entries[key], item, joins_lists) if key in entries else item
    return earlier.holding(entries)
