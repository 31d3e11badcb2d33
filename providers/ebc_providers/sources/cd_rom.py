"""A disc with user data or an OVF environment, as VMware and `ebc-publish iso` make them."""

import os

from ebc_core import state
from ebc_core.runtime import conditions, limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.formats.foreign import ForCloudInit
from ebc_providers.framework import discs, ovf, seeds
from ebc_providers.framework.results import Found, from_documents, from_file

_FOLDERS = ("/media/cdrom", f"{state.MEDIA}/user_data", f"{state.MEDIA}/ovf env")


def user_data() -> Found | None:
    """Read user-data, or the OVF environment, from a disc.

    The disc is the one at /media/cdrom, or else one labelled USER_DATA or OVF ENV.
    """
    # Every NoCloud disc starts this provider, and its name would speak of VMware on the console.
    say = log.debug if conditions.STARTED_VARIABLE in os.environ else log.info
    paths = [path for folder in _FOLDERS if (path := _payload(folder))]
    for path in [path for path in paths if seeds.delivers(_content(path))]:
        say(f"{path} is left to the NoCloud provider")
        paths.remove(path)
    if not paths:
        say(f"no user data in {' or '.join(_FOLDERS)}")
        return None
    path, *others = paths
    for other in others:
        if _content(other) != _content(path):  # Otherwise it is one disc, mounted twice.
            log.warn(f"{other} is not read, because {path} is; attach only one of the discs")
    folder, name = os.path.split(path)
    if discs.folded(name) == "ovf_env.xml":
        return from_documents(ovf.documents(_content(path), path), path)
    try:
        return from_file(path)
    except ForCloudInit:
        if not any(discs.folded(name) in ("meta_data", "meta_dat") for name in discs.names(folder)):
            raise
        log.advise(f"no data: {folder} is a NoCloud disc, and its user data is for cloud-init")
        return None


def _payload(folder: str) -> str | None:
    names = discs.names(folder)
    found = [n for n in names if discs.folded(n) in ("user_data", "user_dat", "ovf_env.xml")]
    if len(found) > 1:
        raise Failure(f"{folder} holds {' and '.join(found)}; make a disc with only one of them")
    if found:
        return f"{folder}/{found[0]}"
    for name in names:
        if discs.folded(name).startswith(("user_dat", "userdata")):
            log.warn(f"{folder}/{name} is not read; name it user-data")
    return None


def _content(path: str) -> bytes:
    return limits.read_node_file(path, limits.ENCODED_USER_DATA) or b""
