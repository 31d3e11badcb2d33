"""`network`, in version 1 or 2. cloud-init takes this key only from an image's own files."""

from typing import Any

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.network_layers import OTHER_KINDS
from ebc_core.settings.tree import KeyPath
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields, Value


def network(config: Fields, out: Translation) -> None:
    from ebc_core.userdata.formats.network.translate import translate  # Few documents need it.

    source = config["network"]
    entries = source.entries()
    if "config" in entries and entries["config"].raw == "disabled":
        # Many documents have this line, and following it would cut their machines off.
        source.ignore("as in cloud-init; set provision.network.from-platform and fallback to false")
        return
    for kind in OTHER_KINDS if out.context.origin.is_vendor_data else ():
        if kind in entries:  # The image may lack netplan, and vendor data must not fail a boot.
            out.refuse(entries.pop(kind), f"network.{kind}")

    def warn(message: str) -> None:
        source.part.warn(f"{source.place}: {message}")

    try:
        given = {key: _plain(value) for key, value in entries.items()}
        table = translate(given, warn, is_strict=True)
    except Failure as failure:
        raise Failure(f"{source.place}: {failure}") from None
    if table:
        if not out.context.origin.is_etc_cloud:
            with log.only_advice():
                warn("network is applied, though cloud-init ignores it here; remove it if stale")
        out.put(source, "network", to=table)
        _note_lines(source, ("network",), out)


def _plain(value: Value) -> Any:
    if value.is_mapping:
        return {key: _plain(inner) for key, inner in value.entries().items()}
    return list(map(_plain, value.items())) if value.is_list else value.text()


def _note_lines(value: Value, path: KeyPath, out: Translation) -> None:
    """Note each key's line for faults. In version 2, a key has the same path in the settings."""
    out.sources[path] = value
    for key, inner in value.entries().items() if value.is_mapping else ():
        _note_lines(inner, (*path, key), out)
    for number, inner in enumerate(value.items() if value.is_list else ()):
        _note_lines(inner, (*path, number), out)


KEYS = {
    network: "network",
}
