"""What makes a source a provider: its command line and its output.

A source is a function that returns settings and their description, or None for no data.
Most providers find nothing on most boots, so all that only data needs is imported late.
"""

from ebc_core.runtime import entry, log, node
from ebc_core.userdata import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    import click

    Found = tuple[dict[str, Any], str] | None


def main(source: "Callable[[], Found]") -> None:
    entry.run(lambda: command(source)() if entry.needs_click() else _provide(source))


def command(source: "Callable[[], Found]") -> "click.Command":
    import click

    from ebc_core.runtime import options

    @click.command(
        help=source.__doc__,
        epilog="Prints SettingsJson, or nothing when there is no data. Exits 1 on failure.",
    )
    @options.root
    @options.timeout("How long to wait for the source")
    @options.common
    def provide() -> None:
        _provide(source)

    return provide


def _provide(source: "Callable[[], Found]") -> None:
    log.level()
    node.root()
    if found := source():
        from ebc_core.userdata import settings_json

        entry.output(settings_json.dumps(*found))


def decoded(data: bytes | None, desc: str) -> "Found":
    """The settings in a source's bytes."""
    settings = None
    if data:
        from ebc_core.userdata.decode import decode

        log.debug(f"read {len(data)} bytes from {desc}")
        settings = decode(data, desc)
    if settings is None:
        log.info(f"no user data in {desc}")
        return None
    return settings, desc


def from_file(name: str) -> "Found":
    return decoded(limits.read_node_file(name), name)


def layered(documents: dict[str, bytes], desc: str) -> "Found":
    """The settings in several documents of one source, merged in order."""
    found = [each for name, data in documents.items() if (each := decoded(data, name))]
    if not found:
        return None if documents else decoded(None, desc)
    from ebc_core.userdata.merge import lost_additions, merge

    for number, warning in lost_additions(settings for settings, _ in found):
        log.warn(f"{found[number][1]}: {warning}")
    return merge(settings for settings, _ in found), " and ".join(name for _, name in found)
