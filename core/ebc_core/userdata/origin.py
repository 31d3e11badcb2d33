"""Where user data is being read, and what is known of the machine that it is for."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table
from ebc_core.userdata.parts import Part


class Facts(NamedTuple):
    """What a platform says about the machine, for user data that is a template."""

    platform: Table  # As in `settings.platform`.
    meta_data: Mapping[str, Any]  # The platform's own document, with its own names.
    # Gives what else cloud-init has in `ds`, and changes under `v1`. It may ask the platform.
    more: Callable[[], Table] = dict

    def whole_ds(self) -> Table:
        """Return cloud-init's `ds`. Some platforms spell its main key with a hyphen."""
        more = self.more()
        key = "meta-data" if "meta-data" in more else "meta_data"
        return more | {key: {**self.meta_data, **more.get(key, {})}}


class Origin:
    """What the documents that one provider or one command layers together have in common."""

    def __init__(
        self,
        facts: Callable[[], Facts] = lambda: Facts({}, {}),
        *,
        on_node: bool = False,
        at_boot: bool = False,
        is_plan: bool = False,
        is_vendor_data: bool = False,
        finds_all_errors: bool = False,
        files_dir: str | None = None,
        is_trusted: bool = False,
    ) -> None:
        self.facts = facts  # It may ask the platform, so it is called only for a template.
        self.on_node = on_node or at_boot  # Then the image's files and accounts can be read.
        # Then a template gets a stand-in for each fact that is not known.
        self.uses_examples = is_plan or not self.on_node
        self.at_boot = at_boot  # Then an enabled cloud-init keeps its own formats.
        self.is_vendor_data = is_vendor_data  # Then what is unusable is skipped with a warning.
        self.is_etc_cloud = False  # Whether this is the image's own cloud.cfg.
        self.finds_all_errors = finds_all_errors  # Then the decoder goes on after one.
        self.files_dir = files_dir  # Where Butane's local files are, if not beside the config.
        # The path of the allowed signers, where only signed user data counts.
        is_strict = self.on_node and node.takes_only_signed()
        self.signers = node.path(node.ALLOWED_SIGNERS) if is_strict else None
        self.is_trusted = is_trusted  # The image or root gives the documents, so none need sign.
        self.may_stay_encrypted = not self.on_node  # Without an identity, that is only a warning.
        # Whether to skip an application's data. It is None where all data is meant for us.
        self.skips_application_data: Callable[[], bool] | None = None
        # For safe mode, this is called in place of each reader, with that reader first.
        self.has_misplaced_keys = False  # Whether SSH keys stand under a misspelt name.
        self.salvage: Callable[..., list[Any]] | None = None
        self.answers: dict[str, bytes | None] = {}  # What each URL gave, or None if it failed.
        # What the decoder has found so far:
        self.errors: list[Failure] = []
        self.parts: list[Part] = []  # Lowest priority first.
        self.as_ignition: dict[str, bytes] = {}  # Each Butane file by name, translated.
        self.with_local_files: set[str] = set()  # Those of them that are not whole without it.
        self.has_unopened = False  # Whether a piece has stayed encrypted.
        self.unnamed_scripts = 0
        self.stand_ins: set[str] = set()  # The template variables that were given one.
        self.wants_vendor_data = True
        self.has_cloud_init_format = False  # Then the image's script folders are run too.
        self.access_lists: set[str] = (
            set()
        )  # The owner's keys such as `users`, which replace the vendor's.
        self.expires_passwords: bool | None = None  # `chpasswd.expire`, which binds the vendor too.

    def mention_stand_ins(self) -> None:
        if self.stand_ins:
            log.info(
                f"the template is checked with examples for {', '.join(sorted(self.stand_ins))}"
            )

    def parts_since(self, count: int, source: str) -> dict[str, Table]:
        """The settings of each part after the first `count`. Empty if `source` is the only one."""
        grouped: dict[str, list[Table]] = {}
        for part in self.parts[count:]:
            grouped[part.name] = grouped.pop(part.name, [])
            grouped[part.name].append(part.settings)
        if set(grouped) <= {source}:
            return {}
        return {name: each[0] if len(each) == 1 else merge(each) for name, each in grouped.items()}
