"""The settings that a cloud-config has given so far, and the line that gave each."""

from typing import Any

from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import merge
from ebc_core.settings.schema.parsing import parse
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table
from ebc_core.userdata.formats.cloud_config import unsupported
from ebc_core.userdata.formats.cloud_config.value import Value
from ebc_core.userdata.pieces import Context


class Translation:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.provision: Table = {}
        self.sources: dict[KeyPath, Value] = {}  # By their paths under `provision`.
        self._unsupported: list[Table] = []

    def table(self, source: Value, *path: str) -> Table:
        """The table at this path under `provision`, which is made if it is missing."""
        table = self.provision
        for key in path:
            table = table.setdefault(key, {})
        self.sources.setdefault(path, source)
        return table

    def put(self, source: Value, *path: str, to: Any) -> None:
        """Set a key under `provision`, unless `source` is absent."""
        if source.is_given:
            self.table(source, *path[:-1])[path[-1]] = to
            self.sources[path] = source

    def refuse(self, source: Value, name: str) -> None:
        """For what cloud-init would do and we cannot. `name` is what `skip-keys` takes."""
        if source.raw not in (None, False, "", [], {}):
            self._unsupported.append(
                unsupported.as_settings(name, source.place, self.context.origin)
            )

    def settings(self) -> Table:
        """The result. It is validated here, where a fault can still be traced to its line."""
        settings = merge(
            [{"provision": self.provision} if self.provision else {}, *self._unsupported]
        )
        if not self.context.origin.is_vendor_data:  # There, a fault costs only its entry.
            try:
                parse(settings)
            except InvalidSetting as fault:
                raise self._at_its_line(fault) from None
        return settings

    def _at_its_line(self, fault: InvalidSetting) -> Failure:
        for path in fault.paths:
            for end in range(len(path), 2, -1):
                if source := self.sources.get(path[2:end]):
                    return source.error(f"is not valid: {fault}")
        return fault
