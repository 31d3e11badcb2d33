"""A CD-ROM with user data or an OVF environment, as VMware and `ebc-publish iso` make them."""

import os

from ebc_core.runtime import limits, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.formats.foreign import ForCloudInit
from ebc_providers.framework import ovf
from ebc_providers.framework.results import Found, from_bytes, from_documents, from_file

_CD_ROM = "/media/cdrom"


def user_data() -> Found | None:
    """Read user-data, or the OVF environment, from the CD-ROM mounted at /media/cdrom."""
    names = sorted(os.listdir(node.path(_CD_ROM)))
    found = [name for name in names if _folded(name) in ("user_data", "user_dat", "ovf_env.xml")]
    if len(found) > 1:
        raise Failure(f"{_CD_ROM} holds {' and '.join(found)}; make a disc with only one of them")
    if not found:
        for name in names:
            if _folded(name).startswith(("user_dat", "userdata")):
                log.warn(f"{_CD_ROM}/{name} is not read; name it user-data")
        return from_bytes(None, _CD_ROM)
    path = f"{_CD_ROM}/{found[0]}"
    if _folded(found[0]) == "ovf_env.xml":
        environment = limits.read_node_file(path, limits.ENCODED_USER_DATA) or b""
        return from_documents(ovf.documents(environment, path), path)
    try:
        return from_file(path)
    except ForCloudInit:
        if not any(_folded(name) in ("meta_data", "meta_dat") for name in names):
            raise
        log.warn(f"no data: {_CD_ROM} is a NoCloud disc, and its user data is for cloud-init")
        return None


def _folded(name: str) -> str:
    """A name without what ISO 9660 may do to it: capitals, underscores, a version, a last dot."""
    return name.lower().replace("-", "_").partition(";")[0].rstrip(".")
