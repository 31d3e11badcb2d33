"""VMware: guestinfo, and the vApp properties."""

import re
from collections.abc import Callable

from ebc_core import state
from ebc_core.logins.keys import START
from ebc_core.runtime import limits, node
from ebc_core.runtime.budget import Budget
from ebc_core.settings.tree import Table
from ebc_core.userdata.envelopes import gzip, properties
from ebc_providers.framework import discs, ovf, platform_network, vmware_tools
from ebc_providers.framework.facts import table, with_common_names, yaml_object
from ebc_providers.framework.results import Facts, Found, from_bytes, from_platform

_Reader = Callable[[str], bytes | None]
_METADATA, _ENVIRONMENT = "guestinfo.metadata", "guestinfo.ovfEnv"
_PROPERTIES = ("instance-id", "hostname", "local-hostname", "public-keys", "network-config")
_DISCS = ("/media/cdrom", f"{state.MEDIA}/ovf env")


def facts() -> Found | None:
    """Set settings.platform from guestinfo.metadata, or else from the vApp properties.

    EARLY_BOOT_CONFIG_PLATFORM=vmware skips the test for VMware.
    """
    document = _document(vmware_tools.reader())
    if not document and discs.names(f"{state.MEDIA}/cidata"):
        return None  # The NoCloud disc says who this machine is.
    found = Found({"platform": _describe(document).platform}, "VMware metadata")
    return platform_network.added(found, found.desc, lambda: _network(document))


def user_data() -> Found | None:
    """Read user data from VMware guestinfo, through open-vm-tools.

    The vApp properties in guestinfo.ovfEnv are used when no guestinfo key is set.
    EARLY_BOOT_CONFIG_PLATFORM=vmware skips the test for VMware.
    """
    get = vmware_tools.reader()
    documents = properties.documents(get, "")
    if not documents and (environment := get(_ENVIRONMENT)):
        documents = ovf.documents(environment, _ENVIRONMENT)
    if not documents:
        return from_bytes(None, "guestinfo")
    return from_platform(documents, lambda: _describe(_document(get)))


def _network(document: Table) -> object:
    """The metadata has a mapping or encoded text. The vApp property is always in base64."""
    if isinstance(given := document.get("network"), str):
        return _unwrapped(
            given.encode(errors="replace"), str(document.get("network.encoding") or ""), "network"
        )
    if not given and isinstance(text := document.get("network-config"), str):
        return _unwrapped(text.encode(errors="replace"), "base64", "network-config")
    return given


def _describe(document: Table) -> Facts:
    given = {key.replace("_", "-"): value for key, value in document.items()}
    platform = table(
        "vmware",
        instance_id=given.get("instance-id") or node.dmi("product_uuid").lower(),
        hostname=given.get("local-hostname") or given.get("hostname"),
        ssh_keys=[given.get("public-keys-data"), given.get("public-keys")],
    )
    return Facts(platform, with_common_names(document, platform))


def _document(get: _Reader) -> Table:
    if document := _metadata(get, _METADATA):
        return document
    source, xml = _ENVIRONMENT, get(_ENVIRONMENT)
    for folder in () if xml else _DISCS:
        for name in discs.names(folder):
            if not xml and discs.folded(name) == "ovf_env.xml":
                source = f"{folder}/{name}"
                xml = limits.read_node_file(source, limits.ENCODED_USER_DATA)
    given = ovf.single_values(
        xml or b"", source, (*_PROPERTIES, _METADATA, f"{_METADATA}.encoding")
    )
    own = {key: given[key] for key in _PROPERTIES if key in given}
    if (keys := own.get("public-keys", "")).lstrip().startswith(("ssh-", "ecdsa-", "sk-")):
        # XML turns a line break into a space. A key with options in front must stay whole.
        own["public-keys"] = re.sub(rf" (?={START})", "\n", keys)
    return own | _metadata(lambda key: given.get(key, "").encode(), f"{_METADATA} in {source}")


def _metadata(get: _Reader, name: str) -> Table:
    value = get(_METADATA) or b""
    if value.strip() in (b"", properties.REDACTED):
        return {}
    encoding = (get(f"{_METADATA}.encoding") or b"").decode(errors="replace")
    return yaml_object(_unwrapped(value, encoding, name), name)


def _unwrapped(value: bytes, encoding: str, name: str) -> bytes:
    data = properties.unwrap(value, encoding.encode(errors="replace"), name)
    if data.startswith(gzip.GZIP_MAGIC):
        (budget := Budget()).charge(len(data), name)
        data = gzip.gunzip(data, name, budget)
    return data
