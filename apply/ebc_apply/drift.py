"""Telling drift from the rest of a plan, on a machine whose settings have been applied.

A dry run also lists what it cannot check, and what every boot does. Neither is a change.
"""

from contextlib import suppress

from ebc_apply.job import LISTED, Action
from ebc_apply.tree import content
from ebc_apply.tree.view import Change
from ebc_core import state
from ebc_core.net import resource
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import given
from ebc_core.state.given import Written
from ebc_core.state.phases import DISKS, Phase, keys_of


class Applied:
    def __init__(self, wanted: Table, has_fetched: bool) -> None:
        self._wanted, self._has_fetched = wanted, has_fetched
        self._applied: Table | None = None
        self._written: dict[str, Written] = {}
        with suppress(Failure):  # With a damaged record, all counts as a change.
            if state.exists(state.APPLIED):
                self._applied, self._written = state.read_settings(), given.read().paths

    def has_step(self, phase: Phase, step: Action) -> bool:
        """Tell whether a planned step is no drift.

        That holds for a command of every boot, and for a disk that --root cannot probe, as long as
        their settings have not changed.
        """
        if phase == DISKS:
            return step.action == LISTED and all(map(self._is_as_before, keys_of(DISKS.name)))
        key = ("commands", step.what.removeprefix("command "))
        is_routine = lookup(self._wanted, "provision", *key, "every-boot")
        return bool(step.action == "run" and is_routine and self._is_as_before(*key))

    def has_change(self, change: Change) -> bool:
        """Tell whether a planned change of a file is no drift.

        That holds if the plan could not read the file's source, and the file is still as we wrote
        it.
        """
        old, new, written = change.old, change.new, self._written.get(change.path)
        paths = [key[2] for key in change.keys if key[:2] == ("provision", "files")]
        if not (old and new and written and any(map(self._is_unread, paths))):
            return False
        return (
            all(self._is_as_before("files", path) for path in paths)
            and (old.mode, old.uid, old.gid) == (new.mode, new.uid, new.gid)
            and content.has_digest(written.digest)(old.substance())
        )

    def _is_unread(self, path: str) -> bool:
        file = lookup(self._wanted, "provision", "files", path) or {}
        parts = (file.get("contents"), *(file.get("append") or ()))
        return any(
            resource.needs_the_machine(url) or not (self._has_fetched or resource.is_inline(url))
            for url in filter(None, (lookup(part, "source") for part in parts))
        )

    def _is_as_before(self, *key: str) -> bool:
        before, now = (lookup(each, "provision", *key) for each in (self._applied, self._wanted))
        return self._applied is not None and before == now
