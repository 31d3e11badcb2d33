"""Azure's provisioning disc, which a VM has only during its first boot."""

from typing import NamedTuple

from ebc_core import state
from ebc_core.runtime import limits
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import discs, xml_reader

# VMware's discs have a file of the same name and the same root, but not this section.
_SECTION = "ProvisioningSection"
_SET = f"{_SECTION}/LinuxProvisioningConfigurationSet"
_KEY, _NO_PASSWORDS = "SSH/PublicKeys/PublicKey/Value", "DisableSshPasswordAuthentication"
_FIELDS = ("CustomData", "HostName", "UserName", "UserPassword", _NO_PASSWORDS, _KEY)
_REDACTED = ("REDACTED", "*")  # By cloud-init and by Azure's agent.


class Disc(NamedTuple):
    path: str
    environment: xml_reader.Document
    raw_custom_data: str | None  # The path of CustomData.bin.

    def field(self, name: str) -> str:
        return self.environment.text(f"{_SET}/{name}")

    def custom_data(self) -> bytes:
        if encoded := self.field("CustomData"):
            return properties.unwrap(encoded.encode(), b"base64", f"CustomData in {self.path}")
        return (self.raw_custom_data and limits.read_node_file(self.raw_custom_data)) or b""

    def password(self) -> str:
        """Return the admin user's password. Its spaces count, also at either end."""
        given = "".join(self._texts("UserPassword")[:1])
        return given if given.strip() and given not in _REDACTED else ""

    def allows_passwords(self) -> bool:
        said = self.field(_NO_PASSWORDS).lower()
        return said == "false" if said else bool(self.password())

    def public_keys(self) -> list[str]:
        return [key for key in self._texts(_KEY) if key.strip()]

    def _texts(self, name: str) -> list[str]:
        return ["".join(each.text) for each in self.environment.elements.get(f"{_SET}/{name}", ())]


def find() -> Disc | None:
    for folder in [
        *(f"{state.MEDIA}/{label}" for label in discs.names(state.MEDIA)),
        "/media/cdrom",
    ]:
        files = {discs.folded(name): f"{folder}/{name}" for name in discs.names(folder)}
        if not (path := files.get("ovf_env.xml")):
            continue
        xml = limits.read_node_file(path, limits.ENCODED_USER_DATA) or b""
        environment = xml_reader.read(xml, path, _SECTION, *(f"{_SET}/{x}" for x in _FIELDS))
        if _SECTION in environment.elements:
            return Disc(path, environment, files.get("customdata.bin"))
    return None
