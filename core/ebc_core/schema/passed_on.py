"""Which settings the suite acts on, which it only passes on, and which of those look mistyped."""

from collections.abc import Iterator

from ebc_core.schema.host import Kernel, Module, Network
from ebc_core.settings import index
from ebc_core.settings.tree import Table, dotted, lookup

_Path = tuple[str, ...]

# The tables that we share with other programs, and our keys in each. Any other table of ours
# refuses an unknown key.
_SHARED: dict[_Path, tuple[str, ...]] = {
    (): ("motd", "network", "kernel", "provision", "cluster", "platform"),
    ("network",): Network.__struct_encode_fields__,
    ("kernel",): Kernel.__struct_encode_fields__,
}
# Where each key belongs, for one that stands in the wrong table.
_PLACES = {
    key: (*table, key)
    for table, keys in ({("provision",): tuple(index.SECTION_OF)} | _SHARED).items()
    for key in keys
    if key not in ("ntp", "hosts")  # Bottlerocket has settings.ntp and settings.network.hosts.
}
# These are like keys of ours, but Bottlerocket has them in just this place.
_BOTTLEROCKETS = (("ntp",), ("network", "hosts"))


def acted_on(settings: Table) -> list[str]:
    """Return the top-level keys that hold something of ours."""
    return sorted(
        key
        for key in _SHARED[()]
        if key in settings
        and ((key,) not in _SHARED or any(inner in settings[key] for inner in _SHARED[(key,)]))
    )


def passed_on(settings: Table) -> list[str]:
    return sorted(dotted(path) for path, _ in _unknown(settings))


def near_misses(settings: Table) -> list[str]:
    """Warn of unknown keys that look like ours.

    They pass through, and would do nothing in silence.
    """
    warnings = []
    for path, siblings in _unknown(settings):
        if path in _BOTTLEROCKETS:
            continue
        meant = _closest(path[-1], siblings)
        if not meant and (misplaced := _closest(path[-1], tuple(_PLACES))):
            meant = dotted(("settings", *_PLACES[misplaced]))
        if meant:
            place = dotted(("settings", *path))
            warnings.append(f"{place} is passed on, but not acted on; did you mean {meant}?")
    return warnings


def _unknown(settings: Table) -> Iterator[tuple[_Path, tuple[str, ...]]]:
    """Yield each key of valid settings that is not ours, with our keys of the same table."""
    modules = {
        ("kernel", "modules", name): Module.__struct_encode_fields__
        for name in lookup(settings, "kernel", "modules") or ()
    }
    for table, ours in (_SHARED | modules).items():
        yield from (((*table, k), ours) for k in lookup(settings, *table) or () if k not in ours)


def _closest(key: str, known: tuple[str, ...]) -> str | None:
    import difflib  # Slow to load, and most settings have no unknown key.

    word = key[:100].lower()
    # Two swapped letters are too large a part of a short word for difflib.
    swapped = [each for each in known if len(each) == len(word) and sorted(each) == sorted(word)]
    return next(iter(swapped or difflib.get_close_matches(word, known, n=1, cutoff=0.8)), None)
