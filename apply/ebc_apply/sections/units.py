"""What `units` asks of the file tree: unit files, drop-ins, masks and the preset file."""

import re

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.planning.planner import Planner
from ebc_apply.tree.view import Item
from ebc_apply.units.enabling import PRESET
from ebc_apply.units.unit_install import UNITS, Name
from ebc_core import state
from ebc_core.runtime import log
from ebc_core.schema.provision import place
from ebc_core.schema.settings import Settings
from ebc_core.sections.files import File
from ebc_core.sections.units import Unit

TAKES_BACK = True


def plan(settings: Settings, files: HostFiles) -> None:
    units, planner = settings.provision.units, files.planner
    for name, unit in units.items():
        _unit(name, unit, planner)
    presets = _presets(units)
    if files.origin != state.SETTINGS:  # The delivered settings' lines are not ours to remove.
        earlier = planner.journal.recorded(planner.tree.resolve(PRESET), "line")
        presets = [*(line for line in earlier if not _names_any(line, units)), *presets]
    if presets or planner.has_lines(PRESET):
        planner.tree.now_planning(*(("provision", "units", name, "enabled") for name in units))
        planner.lines(PRESET, presets, File())


def _names_any(line: str, units: dict[str, Unit]) -> bool:
    """Tell whether a preset line is about one of these units, or about its template."""
    return line.split()[1] in {re.sub(r"@.*\.", "@.", name) for name in units} | set(units)


def _text(text: str) -> Item:
    return Item("file", 0o644, content=(text.encode(),))


def _unit(name: str, unit: Unit, planner: Planner) -> None:
    path, where, key = f"{UNITS}/{name}", place("units", name), ("provision", "units", name)
    for dropin, text in unit.dropins.items():
        planner.tree.now_planning((*key, "dropins", dropin))
        planner.setting(where, f"{path}.d/{dropin}", _text(text))
    planner.tree.now_planning((*key, "contents"), (*key, "mask"))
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
    """Return a line for each unit. Only `enable` takes a template with a list of its instances."""
    instances: dict[str, list[str]] = {}
    for text, unit in sorted(units.items()):
        name = Name.of(text)
        if unit.enabled:
            instances.setdefault(f"enable {name.template}", []).append(name.instance)
        elif unit.enabled is False:
            instances[f"disable {name}"] = []
    return [" ".join(filter(None, [line, *names])) for line, names in instances.items()]
