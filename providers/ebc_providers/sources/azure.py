"""Microsoft Azure: IMDS, custom data from the provisioning disc, and the check-in."""

from ebc_core.net.metadata import Service, Session
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import azure_disc, cloud, first_boot, wireserver
from ebc_providers.framework.facts import is_user_name, json_object, pick, text
from ebc_providers.framework.results import Found, from_platform

_INSTANCE = "/metadata/instance?api-version=2021-08-01&extended=true"
_ADMIN, _KEYS = "compute.osProfile.adminUsername", "compute.publicKeys.*.keyData"
_NO_DISC = "this VM has custom data, but its provisioning disc is not mounted"


def _document(session: Session) -> Table:
    document = json_object(session.get(_INSTANCE) or b"", "Azure's instance metadata")
    if not isinstance(document.get("compute"), dict):
        raise Failure("Azure's instance metadata has no `compute`; is this really Azure's IMDS?")
    return document


def _users(document: Table) -> Table:
    return {admin: pick(document, _KEYS)} if (admin := text(pick(document, _ADMIN))) else {}


def _tags(document: Table) -> object:
    tags = pick(document, "compute.tagsList.*") or ()
    return {text(pick(tag, "name")): pick(tag, "value") for tag in tags}


_CLOUD = cloud.Cloud(
    "azure",
    "Azure",
    Service("Azure's IMDS", headers={"Metadata": "true"}, none=[], not_yet=[404, 410]),
    _INSTANCE,
    _document,
    {
        "instance_id": "compute.vmId",
        "hostname": "compute.osProfile.computerName",
        "region": "compute.location",
        "zone": "compute.zone",
        "instance_type": "compute.vmSize",
        "private_ipv4": "network.interface.0.ipv4.ipAddress.0.privateIpAddress",
        "public_ipv4": "network.interface.0.ipv4.ipAddress.0.publicIpAddress",
        "ipv6": "network.interface.0.ipv6.ipAddress.0.privateIpAddress",
        "tags": _tags,
        "users": _users,
        # If the admin user cannot be made, the default user gets the keys.
        "ssh_keys": lambda it: None if is_user_name(pick(it, _ADMIN)) else pick(it, _KEYS),
    },
)


def facts() -> Found | None:
    """Set settings.platform, with the admin user and its keys, from Azure's IMDS."""
    if not (session := _CLOUD.service.session()):
        return None
    document = _document(session)
    if pick(document, "compute.osProfile.disablePasswordAuthentication") in ("false", False):
        log.warn("the admin user's password from Azure is not set; log in with an SSH key")
    return _CLOUD.found(_CLOUD.describe(document))


def user_data() -> Found | None:
    """Read user data from Azure's IMDS and, over it, custom data from the provisioning disc."""
    custom_data = azure_disc.custom_data()
    session = _CLOUD.service.session()
    document = _document(session) if session else {}
    encoded = text(pick(document, "compute.userData")) or ""
    data = properties.unwrap(encoded.encode(errors="replace"), b"base64", "Azure user data")
    if custom_data is None and pick(document, "extended.compute.hasCustomData") in ("true", True):
        if not data:
            raise Failure(
                f"{_NO_DISC}. Azure attaches it for the first boot only; "
                "after that, set the VM's user data to the same content"
            )
        log.warn(f"{_NO_DISC}, so only its user data is read")
    documents = {"Azure user data": data} if data != custom_data else {}
    documents["Azure custom data"] = custom_data or b""
    # Templates for cloud-init find the document under `imds`.
    return from_platform(
        documents,
        lambda: _CLOUD.describe(document | {"imds": document}),
        optional="Azure user data" if custom_data else "",
    )


def check_in() -> None:
    """Tell Azure that the VM is ready, or that its first boot has failed."""
    wireserver.report(first_boot.failure())
