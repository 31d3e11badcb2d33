"""What `units` asks of the file tree: unit files, drop-ins, masks and the preset file."""

from ebc_apply.plan import Planner
from ebc_apply.tree import Item
from ebc_core.runtime import log
from ebc_core.userdata.schema.provision import File, Unit, place

UNITS = "/etc/systemd/system"
# Ignition's file. The links are made as well, since systemd reads presets before we run.
_PRESET = "/etc/systemd/system-preset/20-ignition.preset"


def plan(units: dict[str, Unit], planner: Planner) -> None:
    for name, unit in units.items():
        _unit(name, unit, planner)
    presets = _presets(units)
    if presets or planner.has_lines(_PRESET):
        planner.lines(_PRESET, presets, File())


def _text(text: str) -> Item:
    return Item("file", 0o644, content=(text.encode(),))


def _unit(name: str, unit: Unit, planner: Planner) -> None:
    path, where = f"{UNITS}/{name}", place("units", name)
    for dropin, text in unit.dropins.items():
        planner.setting(where, f"{path}.d/{dropin}", _text(text))
    if unit.mask:
        if unit.contents is not None:
            log.warn(f"{where} is masked, so its contents are not written")
        planner.setting(where, path, Item("link", target="/dev/null"))
    elif unit.contents is not None:
        planner.setting(where, path, _text(unit.contents))
    elif unit.mask is False:
        found = planner.tree.get(path := planner.tree.resolve(path))
        if found and found.target == "/dev/null":
            planner.tree.put(path, None)


def _presets(units: dict[str, Unit]) -> list[str]:
    """A line for each unit, and one for all the instances of a template."""
    instances: dict[str, list[str]] = {}
    for name, unit in sorted(units.items()):
        if unit.enabled is not None:
            stem, _, kind = name.rpartition(".")
            prefix, at, instance = stem.partition("@")
            line = f"{'enable' if unit.enabled else 'disable'} {prefix}{at}.{kind}"
            instances.setdefault(line, []).append(instance)
    return [" ".join(filter(None, [line, *names])) for line, names in instances.items()]
