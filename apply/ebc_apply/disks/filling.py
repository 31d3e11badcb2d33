"""Growing the settings' encrypted volumes and file systems, once the device beneath has grown."""

import os
import re
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ebc_apply.disks import growth
from ebc_apply.disks.draft import Draft
from ebc_apply.disks.luks import key_path
from ebc_apply.disks.model import Device
from ebc_apply.job import Action
from ebc_core.runtime import mounts, tools
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision
from ebc_core.sections.storage_model import MIB


class Volumes(NamedTuple):
    """The volumes to grow. Their sizes are those after the plan's changes of partitions."""

    encrypted: list[tuple[str, Device, str]]  # Each with its name, its device and its key's path.
    plain: list[Device]


def find(storage: Provision, draft: Draft) -> Volumes:
    """Return the volumes of the settings that exist already. One that is missing is left out."""
    encrypted, plain = [], [draft.devices[path] for path in draft.filling if path in draft.devices]
    for name, volume in storage.luks.items():
        with suppress(Failure):
            if (device := draft.require(f"luks {name}", volume.device)).holder:
                encrypted.append((name, device, key_path(name, volume)))
                plain.append(draft.devices.get(device.holder, device))
    for name, wanted in storage.filesystems.items():
        with suppress(Failure):
            device = draft.require(f"filesystem {name}", name)
            for each in (draft.partitions_of(device) if wanted.partition else []) or [device]:
                if each.content and each.content.format == wanted.format:
                    plain.append(each)
                if re.search(r"\bsize=|--byte-count", " ".join(wanted.options)):
                    plain = [other for other in plain if other.path != each.path]
    return Volumes(encrypted, plain)


def grow(volumes: Volumes, dry_run: bool) -> list[Action]:
    """Grow the volumes that are open or mounted. The root is left to `grow-root`."""
    actions = []
    for name, device, key in volumes.encrypted:
        actions += growth.attempt(
            f"/dev/mapper/{name}", partial(_resize, name, device, key, dry_run)
        )
    table = [each for each in mounts.table() if each.source.startswith("/dev/")]
    for device in {device.path: device for device in volumes.plain}.values():
        mounted = [each for each in table if each.device() == device.path]
        if mounted and all(each.point != "/" for each in mounted):
            size = device.size if dry_run else growth.size_of(device.path)
            enlarge = partial(growth.grow_filesystem, mounted[0], size, dry_run)
            actions += growth.attempt(f"the file system at {mounted[0].point}", enlarge)
    return actions


def _resize(name: str, device: Device, key: str, dry_run: bool) -> str | None:
    offset = re.search(r"offset:\s+(\d+)", tools.run("cryptsetup", "status", name))
    if not offset or device.size - int(offset[1]) * 512 - growth.size_of(device.holder) < MIB:
        return growth.IS_FULL
    if not dry_run:  # Without a stored key, cryptsetup asks the TPM.
        tools.run("cryptsetup", "resize", *[f"--key-file={key}"] * os.path.exists(key), name)
    return None
