"""VMware: guestinfo, and the CD-ROM."""

import os

from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure
from ebc_core.userdata import limits
from ebc_providers import platforms, provider

_CD_ROM = "/media/cdrom"


def guestinfo() -> "provider.Found":
    """Read user data from VMware guestinfo, through open-vm-tools.

    The vApp properties in guestinfo.ovfEnv are used when no guestinfo key is set.
    EARLY_BOOT_CONFIG_PLATFORM=vmware skips the test for VMware.
    """
    recognised = "vmware" in (node.dmi("product_name") + node.dmi("sys_vendor")).lower()
    if not platforms.running_on("vmware", recognised):
        return None
    from ebc_core.userdata import properties
    from ebc_providers import ovf, vmware_tools

    get = vmware_tools.reader()
    documents = properties.documents(get, "")
    if not documents and (environment := get("guestinfo.ovfEnv")):
        documents = ovf.documents(environment, "guestinfo.ovfEnv")
    return provider.layered(documents, "guestinfo")


def cd_rom() -> "provider.Found":
    """Read user-data, or the OVF environment, from the CD-ROM mounted at /media/cdrom."""
    mounted = os.path.lexists(node.path(_CD_ROM, follow=False))
    names = sorted(os.listdir(node.path(_CD_ROM))) if mounted else []
    found = [name for name in names if _folded(name) in ("user_data", "user_dat", "ovf_env.xml")]
    if len(found) > 1:
        raise Failure(f"{_CD_ROM} holds {' and '.join(found)}; make a disc with only one of them")
    if not found:
        for name in names:
            if _folded(name).startswith(("user_dat", "userdata")):
                log.warn(f"{_CD_ROM}/{name} is not read; name it user-data")
        return provider.decoded(None, _CD_ROM)
    path = f"{_CD_ROM}/{found[0]}"
    if _folded(found[0]) != "ovf_env.xml":
        return _user_data_file(
            path, is_nocloud=bool({"meta_data", "meta_dat"} & {*map(_folded, names)})
        )
    from ebc_providers import ovf

    environment = limits.read_node_file(path, limits.ENCODED_USER_DATA) or b""
    return provider.layered(ovf.documents(environment, path), path)


def _user_data_file(path: str, is_nocloud: bool) -> "provider.Found":
    from ebc_core.userdata.foreign import ForCloudInit

    try:
        return provider.from_file(path)
    except ForCloudInit:
        if not is_nocloud:
            raise
        log.warn(f"no data: {_CD_ROM} is a NoCloud disc, and its user data is for cloud-init")
        return None


def _folded(name: str) -> str:
    """A name without what ISO 9660 may do to it: capitals, underscores, a version, a last dot."""
    return name.lower().replace("-", "_").partition(";")[0].rstrip(".")
