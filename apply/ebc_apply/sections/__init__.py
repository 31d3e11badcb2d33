"""The planners: one module for each section of the settings that writes files.

A planner has the name of its section, and a function `plan(settings, files)`. It may also have:

- `AFTER`, the planners that must run before it;
- `TAKES_BACK = True`, to run without its section too, once any setting has written a file;
- `expand(settings)`, which returns the settings with plain files or units added;
- `WATCHES` and `activate(changed)`, which tells the running system of changes under those paths.
"""

from importlib import import_module
from types import ModuleType


def load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
