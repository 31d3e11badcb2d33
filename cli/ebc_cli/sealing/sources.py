"""Where a login or a file came from: the image's own layers, or the user data of this machine."""

import json
from contextlib import suppress
from functools import cached_property

from ebc_cli import resetting
from ebc_cli.sealing import cloud_init
from ebc_cli.sealing.removal import resolved
from ebc_core import state
from ebc_core.runtime import log, plain_files
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.sections.accounts import User
from ebc_core.settings.merge import merge
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import consumers, given, in_force
from ebc_core.state.given import Gift, Given
from ebc_orchestrator import gather
from ebc_orchestrator.discover import Choice, discover


def with_content(table: Table) -> dict[str, bool]:
    """Return each path that these settings give content, and whether that is all of it."""
    return {
        resolved(path): lookup(file, "contents") is not None
        for path, file in entries(table, "provision", "files")
        if lookup(file, "contents") is not None or lookup(file, "append")
    }


class Sources:
    """What the image and the user data each gave. Create it before anything is removed."""

    def __init__(self) -> None:
        self.record = Given()
        with suppress(Failure):  # The settings may still name what they gave.
            self.record = given.read()
        record = self.record
        self.gifts: list[Gift] = [
            *(record.by_settings or ()),
            *record.dropped,
            *record.by_safe_mode,
        ]
        self.tables: list[Table] = [
            *(resetting.readable_settings(), *cloud_init.settings()),
            *(*record.unlisted, *record.failed),
            *(*record.applied_at_the_upgrade, *record.replaced_before_the_upgrade),
        ]
        stored = (state.DELIVERY, state.ACCESS, in_force.name_of(state.SETTINGS))
        texts = [plain_files.read(path) or "" for path in (*stored, *cloud_init.documents())]
        self._given = "\n".join([*texts, json.dumps(self.tables), *(x.item for x in self.gifts)])

    def user_data_has(self, secret: str) -> bool:
        """Tell whether a key's data or a password's hash came with the settings, now or earlier."""
        return secret in self._given

    def image_has(self, secret: str) -> bool:
        return secret in self._image_text

    @cached_property
    def _image_text(self) -> str:
        return json.dumps(self.image)

    @cached_property
    def image(self) -> Table:
        """What the image's layers give each clone. They may have changed since this boot."""
        with log.errors_only():
            try:
                providers = discover(Choice())
            except Failure:  # An installation with pip links none.
                providers = discover(Choice(variant="metal"))
            runs = gather.run_all([each for each in providers if each.role == "image"])
        return merge(run.layer.settings for run in runs if run.layer)

    @cached_property
    def image_files(self) -> set[str]:
        """The files that those layers give, unless the user data has given other content.

        A secret that they only refer to is this machine's. Each clone reads its own.
        """
        given = dict(entries(self.tables[0], "provision", "files"))
        own = entries(self.image, "provision", "files")
        files = {path: file for path, file in own if given.get(path, file) == file}
        fetched = {path for path, each in self.record.paths.items() if each.is_secret}
        return set(with_content({"provision": {"files": files}})) - fetched

    @cached_property
    def image_users(self) -> dict[str, User]:
        """The accounts of those layers, with the default user under its name."""
        if consumers.is_installed("apply"):
            from ebc_apply.files.expansion import expand_logins  # An image may lack that package.

            with suppress(Failure), log.errors_only():
                return expand_logins(parse(self.image), import_keys=False).users
        return {}
