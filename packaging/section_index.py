"""Writes core/ebc_core/settings/index.py, from the constants of each section and its companions.

With the index, a boot can merge settings and choose its phases, and load only what they name.
"""

import graphlib
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import msgspec

INDEX = Path(__file__).parents[1] / "core/ebc_core/settings/index.py"


def modules(package: str, attribute: str) -> dict[str, ModuleType]:
    """Return the package's modules that have this attribute, each after those in its `AFTER`."""
    names = (each.name for each in pkgutil.iter_modules(import_module(package).__path__))
    loaded = {name: import_module(f"{package}.{name}") for name in sorted(names)}
    found = {name: module for name, module in loaded.items() if hasattr(module, attribute)}
    graph = {name: getattr(module, "AFTER", ()) for name, module in found.items()}
    return {name: found[name] for name in graphlib.TopologicalSorter(graph).static_order()}


def text() -> str:
    sections = modules("ebc_core.sections", "Keys")
    planners = {n: m for n, m in modules("ebc_apply.sections", "plan").items() if n in sections}
    translators = modules("ebc_core.userdata.formats.cloud_config", "KEYS")
    fields = [(name, f) for name, m in sections.items() for f in msgspec.structs.fields(m.Keys)]
    defaults = {f.encode_name: getattr(sections[name].Keys(), f.name) for name, f in fields}
    if len(defaults) != len(fields):
        sys.exit("two sections have the same key")
    values = {
        "SECTION_OF": {field.encode_name: name for name, field in fields},
        "DEFAULTS: dict[str, object]": {
            key: value for key, value in defaults.items() if not isinstance(value, msgspec.Struct)
        },
        "PHASE_OF": {name: module.PHASE for name, module in sections.items()},
        "SETS": tuple(x for m in sections.values() for x in getattr(m, "SETS", ())),
        "ENTRIES": tuple(x for m in sections.values() for x in getattr(m, "ENTRIES", ())),
        "WRITES": {k: v for m in sections.values() for k, v in getattr(m, "WRITES", {}).items()},
        "PLANNERS": tuple(planners),
        "TAKES_BACK": tuple(n for n, m in planners.items() if getattr(m, "TAKES_BACK", False)),
        "WATCHES": {n: m.WATCHES for n, m in planners.items() if hasattr(m, "WATCHES")},
        "TRANSLATOR_OF": {
            key: name
            for name, m in translators.items()
            for key in " ".join(m.KEYS.values()).split()
        },
    }
    lines = [
        '"""What each section declares. `make format` writes this file: do not edit it."""',
        "from typing import TYPE_CHECKING",
        "\nif TYPE_CHECKING:",
        "    from ebc_core.sections import (",
        *(f"{name}," for name in sections),
        ")",
        f"    class AllKeys({', '.join(f'{name}.Keys' for name in sections)}, frozen=True): ...",
        *(f"{name} = {value!r}" for name, value in values.items()),
    ]
    ruff = (sys.executable, "-m", "ruff", "format", "--stdin-filename", str(INDEX))
    return subprocess.check_output(ruff, input="\n".join(lines), text=True)


if __name__ == "__main__":
    INDEX.write_text(text())
