"""Azure's provisioning disc. It also holds the admin user's password, which is never read."""

from ebc_core import state
from ebc_core.runtime import limits
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import discs, xml_reader

# VMware's discs have a file of the same name and the same root, but not this section.
_SECTION = "ProvisioningSection"
_CUSTOM_DATA = f"{_SECTION}/LinuxProvisioningConfigurationSet/CustomData"


def custom_data() -> bytes | None:
    """The custom data, which is empty if the VM has none. None means that there is no disc."""
    for folder in [
        *(f"{state.MEDIA}/{label}" for label in discs.names(state.MEDIA)),
        "/media/cdrom",
    ]:
        files = {discs.folded(name): f"{folder}/{name}" for name in discs.names(folder)}
        if not (path := files.get("ovf_env.xml")):
            continue
        xml = limits.read_node_file(path, limits.ENCODED_USER_DATA) or b""
        environment = xml_reader.read(xml, path, _SECTION, _CUSTOM_DATA)
        if encoded := environment.text(_CUSTOM_DATA):
            return properties.unwrap(encoded.encode(), b"base64", f"CustomData in {path}")
        if _SECTION in environment.elements:
            raw = files.get("customdata.bin")
            return (raw and limits.read_node_file(raw)) or b""
    return None
