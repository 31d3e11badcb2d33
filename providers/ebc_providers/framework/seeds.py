"""NoCloud seeds: where they lie on the node, and what their meta-data says. Nothing is fetched."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ebc_core import state
from ebc_core.runtime import etc_cloud, limits, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_providers.framework import discs, facts, siblings
from ebc_providers.framework.results import Facts

_DISC = f"{state.MEDIA}/cidata"
_FOLDERS = ("/var/lib/cloud/seed/nocloud", "/var/lib/cloud/seed/nocloud-net")
_SHORT_KEYS = {"s": "seedfrom", "i": "instance-id", "h": "local-hostname"}
_ISO_NAME_LENGTH = 8


class Seed(Protocol):
    """A place with the files user-data, meta-data, vendor-data and network-config."""

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if the seed has no such file."""

    def describe(self, name: str) -> str:
        """How messages name a file."""


class Folder(NamedTuple):
    """A seed on the node, perhaps on a disc that has changed its files' names."""

    path: str

    def read(self, name: str) -> bytes | None:
        return limits.read_node_file(self.describe(name))

    def describe(self, name: str) -> str:
        spellings = (discs.folded(name), discs.folded(name)[:_ISO_NAME_LENGTH])
        found = [each for each in discs.names(self.path) if discs.folded(each) in spellings]
        if len(found) > 1:
            raise Failure(f"{self.path} holds {' and '.join(found)}; keep only one of them")
        return f"{self.path}/{found[0] if found else name}"

    def is_seed(self) -> bool:
        return self.read("meta-data") is not None or self.read("user-data") is not None


class InCloudCfg(NamedTuple):
    """The seed that /etc/cloud gives under `datasource: NoCloud`."""

    entries: Table

    def read(self, name: str) -> bytes | None:
        given = self.entries.get(name)
        if name == "meta-data" and (seedfrom := self.entries.get("seedfrom")):
            text = given.encode() if isinstance(given, str) else json.dumps(given).encode()
            given = facts.yaml_object(text, self.describe(name)) | {"seedfrom": seedfrom}
        if given is None:
            return None
        return (given if isinstance(given, str) else json.dumps(given)).encode()

    def describe(self, name: str) -> str:
        return f"the {name} in /etc/cloud"

    def is_seed(self) -> bool:
        return not self.entries.keys().isdisjoint(("seedfrom", "meta-data", "user-data"))


def _in_cloud_cfg() -> InCloudCfg | None:
    if not etc_cloud.mentions("NoCloud"):
        return None
    from ebc_core.userdata.formats.cloud_config import image_files  # It loads the schema.

    given = image_files.at("datasource", "NoCloud")
    return InCloudCfg(image_files.plain(given)) if given and given.is_mapping else None


def local() -> list[Folder | InCloudCfg]:
    """Return the disc, /etc/cloud and the first seed folder, where they hold a seed."""
    folder = next((each for each in map(Folder, _FOLDERS) if each.is_seed()), None)
    return [each for each in (Folder(_DISC), _in_cloud_cfg(), folder) if each and each.is_seed()]


def warn_of_misnamed_files() -> None:
    for folder in map(Folder, (_DISC, *_FOLDERS)):
        for name in discs.names(folder.path):
            near = re.match(r"(user|meta|vendor)_?dat", discs.folded(name))
            right = f"{near[1]}-data" if near else "network-config"
            is_near = name != right and (near or discs.folded(name).startswith("network"))
            if is_near and folder.read(right) is None:
                log.warn(f"{folder.path}/{name} is not read; name it {right}")


def delivers(user_data: bytes | None) -> bool:
    """Whether the NoCloud provider of this run has the same user data in a local seed."""
    if user_data is None or not siblings.reads("nocloud"):
        return False
    return first(local(), "user-data")[1] == user_data


def first(seeds: Sequence[Seed], name: str) -> tuple[str, bytes | None]:
    """The description and content of a file, from the first seed that has it."""
    for seed in seeds:
        if (data := seed.read(name)) is not None:
            return seed.describe(name), data
    return f"a NoCloud seed's {name}", None


def pointer() -> Table | None:
    """The meta-data in `ds=nocloud;KEY=VALUE;…`. As in cloud-init, the SMBIOS serial wins."""
    found: Table | None = None
    for word in (*node.kernel_arguments(), *node.dmi("product_serial").split()):
        # GRUB needs the semicolons quoted or escaped, and other boot loaders pass that on.
        kind, *items = word.strip("'\"").replace("\\;", ";").split(";")
        if kind in ("ds=nocloud", "ds=nocloud-net"):
            found = found or {}
            for key, _, value in (item.partition("=") for item in items if item):
                if value:
                    found[_SHORT_KEYS.get(key, key)] = value
                else:
                    log.warn(f"an item after {kind} is not read; write each as KEY=VALUE")
    return found


def facts_in(meta_data: Table, variant: str) -> Facts:
    def value(*keys: str) -> object:
        spellings = (spelling for key in keys for spelling in (key, key.replace("-", "_")))
        return next(filter(None, map(meta_data.get, spellings)), None)

    platform = facts.table(
        variant,
        instance_id=value("instance-id"),
        hostname=value("local-hostname", "hostname"),
        region=value("region"),
        zone=value("availability-zone"),
        instance_type=value("instance-type"),
        ssh_keys=value("public-keys"),
    )
    return Facts(platform, facts.with_common_names(meta_data, platform))
