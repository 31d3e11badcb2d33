"""The settings that a cloud-config has given so far, and the line that gave each."""

from typing import Any

from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table
from ebc_core.userdata import parts
from ebc_core.userdata.formats.cloud_config import unsupported
from ebc_core.userdata.formats.cloud_config.value import Value
from ebc_core.userdata.parts import Part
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
        """Note a key that cloud-init would act on and we cannot.

        `name` is what `skip-keys` takes.
        """
        if source.raw not in (None, False, "", [], {}):
            self._unsupported.append(
                unsupported.as_settings(name, source.place, self.context.origin)
            )

    def settings(self, name: str) -> Table:
        """The result. It is validated here, where a fault can still be traced to its line."""
        settings = merge(
            [{"provision": self.provision} if self.provision else {}, *self._unsupported]
        )
        origin = self.context.origin
        if origin.finds_all_errors:
            from ebc_core.schema import faults

            found, rest = faults.find_all(settings)
            origin.errors += map(self._at_its_line, found)
            settings = rest if found else settings
        elif not origin.is_vendor_data:  # There, a fault costs only its entry.
            try:
                parse(settings)
            except InvalidSetting as fault:
                raise self._at_its_line(fault) from None
        names = {("settings", "provision", *p): v.part.name for p, v in self.sources.items()}
        for each, own in parts.split(settings, names, name).items():
            origin.parts.append(Part(each, own, self._line_of))
        return settings

    def _source_of(self, path: KeyPath) -> Value | None:
        nearest = (path[2:end] for end in range(len(path), 2, -1))
        return next((self.sources[each] for each in nearest if each in self.sources), None)

    def _line_of(self, path: KeyPath) -> int | None:
        source = self._source_of(path)
        if source and source.is_list and isinstance(index := path[-1], int):
            source = [*source.items()[index:], source][0]
        return source.line if source else None

    def _at_its_line(self, fault: InvalidSetting) -> Failure:
        source = next(filter(None, map(self._source_of, fault.paths)), None)
        return source.error(f"is not valid: {fault}") if source else fault
