"""`settings.provision`, which is made of sections. A section's module is loaded only if needed."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from ebc_core.settings import index
from ebc_core.settings.tree import InvalidSetting, KeyPath, dotted

if TYPE_CHECKING:
    from ebc_core.settings.index import AllKeys
else:

    class AllKeys:
        def __init_subclass__(cls, frozen: bool) -> None:
            pass


class Provision(AllKeys, frozen=True):
    """Every section's keys, as attributes. One that was not given has its default."""

    if not TYPE_CHECKING:  # The type checker goes by the sections' structs.

        def __init__(self, **given: Any) -> None:
            vars(self).update(given)

        def __getattr__(self, field: str) -> Any:
            if (key := field.replace("_", "-")) not in index.SECTION_OF:
                raise AttributeError(field)
            if key not in index.DEFAULTS:
                return getattr(section(index.SECTION_OF[key]).Keys(), field)
            default = index.DEFAULTS[key]
            return default.copy() if isinstance(default, dict | list) else default

    def replace(self, **changes: Any) -> Self:
        return type(self)(**vars(self) | changes)

    def sections(self) -> list[str]:
        """Return the names of the sections in which something is set, in the index's order."""
        keys = (field.replace("_", "-") for field, value in vars(self).items() if value)
        given = {index.SECTION_OF[key] for key in keys}
        return [name for name in index.PHASE_OF if name in given]

    def has(self, name: str) -> bool:
        """Tell whether something is set in a section, without loading it."""
        return name in self.sections()


def section(name: str) -> ModuleType:
    return import_module(f"ebc_core.sections.{name}")


def place(*path: str | int) -> str:
    return dotted(("settings", "provision", *path))


def invalid(message: str, *paths: KeyPath) -> InvalidSetting:
    """Return an error about these keys under `settings.provision`."""
    return InvalidSetting(message, *(("settings", "provision", *path) for path in paths))
