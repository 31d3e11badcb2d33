"""VMware: guestinfo."""

from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import ovf, vmware_tools
from ebc_providers.framework.results import Found, from_documents


def user_data() -> Found | None:
    """Read user data from VMware guestinfo, through open-vm-tools.

    The vApp properties in guestinfo.ovfEnv are used when no guestinfo key is set.
    EARLY_BOOT_CONFIG_PLATFORM=vmware skips the test for VMware.
    """
    get = vmware_tools.reader()
    documents = properties.documents(get, "")
    if not documents and (environment := get("guestinfo.ovfEnv")):
        documents = ovf.documents(environment, "guestinfo.ovfEnv")
    return from_documents(documents, "guestinfo")
