"""given.json: the one record of what the settings, the platform and safe mode have given the node.

Access is taken back by it, `status` lists the leftovers, `blame` looks up a path, and
`seal` finds the platform's keys.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from ebc_core import state
from ebc_core.logins.passwd import Database
from ebc_core.runtime import log, node, plain_files
from ebc_core.runtime.errors import Failure
from ebc_core.settings import platform
from ebc_core.state import old_records, outline
from ebc_core.state.safe_mode import SavedAccess

# What opens the machine comes first.
Kind = Literal[
    "SSH key", "password", "sudo", "membership", "shell", "expiry", "user", "group",
    "enabled unit", "masked unit", "file", "appended text", "link", "directory",
]  # fmt: skip
ACCESS = ("SSH key", "password", "sudo", "membership")
_OF_CLUSTER_API = "/etc/secret-userdata.txt"  # Its boothook may have run under cloud-init.


class Gift(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    name: str  # The account, the unit or the path.
    path: str = ""  # Where it is on the node.
    item: str = ""  # A key's line, a group that was joined, a password's digest, or a shell.
    remove_with: str = ""  # A setting that would remove it, as TOML.
    before: str = ""  # The password, shell or last day that safe mode replaced.

    def is_there(self) -> bool:
        if self.kind == "SSH key":
            return self.item in plain_files.lines(self.path)
        if self.kind in ("password", "user", "group", "membership"):
            database = Database(self.path.removeprefix("/etc/"), plain_files)
            if self.kind == "membership":
                return self.item in database.with_member(self.name)
            row = database.rows.get(self.name)
            return row is not None and (self.kind != "password" or row[1].lstrip("!*")[:1] == "$")
        real = node.path(self.path, follow=False)
        if self.kind == "directory":  # No setting removes one that holds anything.
            return os.path.isdir(real) and not os.listdir(real)
        return os.path.lexists(real)


class Written(Struct, frozen=True):
    """What ebc-apply left at a path, and for which settings."""

    kind: str  # file, directory or link; or "removed", which leaves the next four fields empty.
    digest: str  # The SHA-256 of a file's content, or of a link's target.
    mode: int
    uid: int
    gid: int
    # The keys under `settings` that have a say in this path. Not all of them need be set.
    keys: list[list[str]]
    origin: str | None  # The file that the settings came from, or None for a stream.
    is_new: bool | None = None  # Nothing was here before we wrote it. Release 0.2.0 did not say.
    is_secret: bool = False  # It has held a referenced secret, so its digest is keyed.

    def has_digest(self, plain: str) -> bool:
        """Tell whether this is the SHA-256 of what was written."""
        if not self.is_secret:
            return plain == self.digest
        from ebc_core.state import secret_digests  # Most machines have no secret.

        return secret_digests.keying()(plain) == self.digest


class Given(Struct):
    by_settings: list[Gift] | None = None  # By the delivered ones, at their last whole apply.
    dropped: list[Gift] = []  # Earlier settings gave these, and the present ones do not.
    by_safe_mode: list[Gift] = []
    platform_keys: list[str] = []  # Those in settings that have been replaced or reset.
    paths: dict[str, Written] = {}  # By resolved path.
    # Outlines of replaced settings whose apply did not end. The next one works out their gifts.
    unlisted: list[dict[str, Any]] = []
    failed: list[dict[str, Any]] = []  # Likewise, but only the access that they gave counts.
    applied_at_the_upgrade: list[dict[str, Any]] = []  # The last ones that release 0.2.0 applied.
    replaced_before_the_upgrade: list[dict[str, Any]] = []  # Their gifts are only listed.
    by_files: dict[str, list[Gift]] = {}  # The access that `ebc-apply FILE` gave, by origin.
    unsealed: dict[str, str] = {}  # The secrets that made `seal` fail: each path, with its kind.
    includes: list[str] = []  # The files of user data that a boothook was to write.

    def fetched_user_data(self) -> list[str]:
        """Return the files of user data that boothooks have left on this disk."""
        paths = dict.fromkeys([*self.includes, _OF_CLUSTER_API, f"{_OF_CLUSTER_API}.gz"])
        return list(filter(state.exists, paths))

    def forget_settings(self) -> None:
        self.by_settings, self.dropped, self.by_files = None, [], {}
        self.forget_replaced_settings()

    def keep_only_access(self) -> None:
        """Forget the settings, except for the access that the next ones are to take back."""
        access = [gift for gift in self.by_settings or () if gift.kind in ACCESS]
        unlisted = [*self.unlisted, *self.failed, *self.applied_at_the_upgrade]
        self.forget_settings()
        self.by_settings, self.failed = access or None, unlisted

    def forget_replaced_settings(self) -> None:
        self.unlisted, self.failed = [], []
        self.applied_at_the_upgrade, self.replaced_before_the_upgrade = [], []

    def by_others_than(self, origin: str | None) -> list[Gift]:
        """Return what the settings of every other origin gave."""
        origins = self.by_files | {state.SETTINGS: self.by_settings or []}
        return [gift for each, gifts in origins.items() if each != origin for gift in gifts]

    def leftovers(self) -> list[Gift]:
        """Return the dropped gifts that nobody has removed since."""
        found = filter(Gift.is_there, self.dropped)
        return sorted(found, key=lambda each: (get_args(Kind).index(each.kind), each.name))


def read() -> Given:
    record = state.read_struct(state.GIVEN, Given) or Given()
    for name, field, values in old_records.read():
        try:
            old = getattr(msgspec.convert({field: values}, Given), field)
        except msgspec.ValidationError:
            raise state.damaged(name) from None
        now = getattr(record, field)
        is_table = isinstance(old, dict)
        setattr(record, field, old | now if is_table else [x for x in old if x not in now] + now)
    return record


@contextmanager
def changing() -> Iterator[Given]:
    """Give the record to change, and then store it. A damaged one must not stop a boot."""
    try:
        record = read()
    except Failure as failure:
        log.warn(f"what was given to this machine before is forgotten: {failure}")
        record = Given()
    yield record
    record.unlisted = list(map(outline.of, record.unlisted))
    failed = list(map(outline.of, record.failed))
    record.failed = [each for n, each in enumerate(failed) if each not in failed[:n]]
    if record != Given() or state.exists(state.GIVEN):
        state.write_record(state.GIVEN, msgspec.to_builtins(record))
    old_records.remove()


def before_settings_go() -> None:
    """Keep what must be known of the delivered settings after they are replaced or reset."""
    with changing() as record, suppress(Failure):  # Damage is a good reason to replace them.
        record.platform_keys = platform_keys(record)
        outcome = (state.read_record(state.REPORTS["files"]) or {}).get("outcome")
        if outcome == "ok" and record.by_settings is None:
            record.applied_at_the_upgrade = [state.read_settings() or {}]
        elif outcome == "unfinished":
            record.unlisted.append(state.read_settings() or {})
        elif outcome == "failed":
            record.failed.append(state.read_settings() or {})


def applied_before_the_upgrade() -> dict[str, Any] | None:
    """Return the settings that an earlier release applied last, until this one has applied any."""
    if (record := read()).by_settings is not None:
        return None
    if state.exists(state.APPLIED):
        return state.read_settings()
    return next(
        iter([*record.applied_at_the_upgrade, *reversed(record.replaced_before_the_upgrade)]), None
    )


def platform_keys(record: Given) -> list[str]:
    """Return every SSH key that a platform is known to have given this disk."""
    tables, keys = [], list(record.platform_keys)
    with suppress(Failure):
        tables.append(state.read_settings() or {})
    with suppress(Failure):
        access = state.read_struct(state.ACCESS, SavedAccess)
        tables += access.layers.values() if access else ()
    for facts in (platform.read(table.get("platform")) for table in tables):
        keys += [*facts.ssh_keys, *(key for own in facts.users.values() for key in own)]
    return list(dict.fromkeys(keys))
