"""Microsoft Azure: IMDS, the provisioning disc, and the check-in."""

from ebc_core.net.metadata import Service
from ebc_core.runtime import deadline, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import (
    agents,
    azure_admin,
    azure_disc,
    cloud,
    disk_names,
    earlier,
    first_boot,
    further_links,
    platform_network,
    wireserver,
)
from ebc_providers.framework.azure_disc import Disc
from ebc_providers.framework.facts import is_user_name, json_object, pick, text
from ebc_providers.framework.results import Found, from_platform
from ebc_providers.networks import azure as network

_INSTANCE = "/metadata/instance?api-version=2021-08-01&extended=true"
_ADMIN, _KEYS = "compute.osProfile.adminUsername", "compute.publicKeys.*.keyData"
_NO_DISC = "this VM has custom data, but its provisioning disc is not mounted"
_IMDS = Service("Azure's IMDS", headers={"Metadata": "true"}, none=[], not_yet=[404, 410])


def _document(disc: Disc | None) -> Table:
    """Return IMDS's document. Where the disc gives a login, as on Azure Stack, it can stand in."""
    if not (session := _IMDS.session()):
        return {}
    if not (disc and (disc.password() or disc.public_keys())):
        return _parsed(session.get(_INSTANCE), disc)
    try:
        with deadline.at_most(node.timeout() / 3):
            data = session.get(_INSTANCE)
    except Failure as failure:
        log.warn(f"going on with the provisioning disc alone: {failure}")
        data = b'{"compute": {}}'
    return _parsed(data, disc)


def _parsed(data: bytes | None, disc: Disc | None) -> Table:
    document = json_object(data or b"", "Azure's instance metadata")
    if not isinstance(compute := document.get("compute"), dict):
        raise Failure("Azure's instance metadata has no `compute`; is this really Azure's IMDS?")
    if disc:
        on_disc = {"adminUsername": disc.field("UserName"), "computerName": disc.field("HostName")}
        profile = compute["osProfile"] if isinstance(compute.get("osProfile"), dict) else {}
        compute["osProfile"] = profile | {k: v for k, v in on_disc.items() if not profile.get(k)}
        compute["publicKeys"] = compute.get("publicKeys") or [
            {"keyData": k} for k in disc.public_keys()
        ]
    return document


def _instance_id(document: Table) -> object:
    """Return the firmware's UUID, as cloud-init does. A first-generation VM's vmId is that UUID
    in another byte order, and a machine that is known by either keeps it.
    """
    vm_id, uuid = text(pick(document, "compute.vmId")) or "", node.dmi("product_uuid").lower()
    known = earlier.instance_id("azure")
    return known if known and known.lower() in (vm_id.lower(), uuid) else uuid or vm_id


def _users(document: Table) -> Table:
    return {admin: pick(document, _KEYS)} if (admin := text(pick(document, _ADMIN))) else {}


def _tags(document: Table) -> object:
    tags = pick(document, "compute.tagsList.*") or ()
    return {text(pick(tag, "name")): pick(tag, "value") for tag in tags}


_CLOUD = cloud.Cloud(
    "azure",
    "Azure",
    _IMDS,
    _INSTANCE,
    lambda session: _parsed(session.get(_INSTANCE), None),
    {
        "instance_id": _instance_id,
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
    """Set settings.platform, with the admin user, from Azure's IMDS and the provisioning disc.

    Further links and addresses become settings.provision.network.
    """
    try:
        disc = azure_disc.find()
    except Failure as failure:  # That fails the user data, and must not cost the keys too.
        log.warn(str(failure))
        disc = None
    if not (document := _document(disc)):
        return None
    found = _CLOUD.found(_CLOUD.describe(document | {"imds": document}))
    platform = found.settings["platform"]
    platform |= azure_admin.login(platform, document, disc)
    if disk_names.has_further_disk() and not agents.azure_has_resource_disk():
        platform["disks"] = disk_names.AZURE
    takes_addresses = further_links.switch("Azure", "apply_network_config_for_secondary_ips")
    links = network.as_version2(document, with_further_addresses=takes_addresses is not False)
    entries = links["ethernets"].values()
    # One link with one address needs only the image's DHCP, or the fallback.
    has_more = len(entries) > 1 or any("addresses" in entry for entry in entries)
    if has_more or (entries and earlier.had_network("azure")):
        found = platform_network.added(found, found.desc, lambda: links)
    found = further_links.unless_for_pods(found)
    return further_links.unless_turned_off(found, "Azure", "apply_network_config")


def user_data() -> Found | None:
    """Read user data from Azure's IMDS and, over it, custom data from the provisioning disc."""
    disc = azure_disc.find()
    custom_data, document = disc.custom_data() if disc else None, _document(disc)
    encoded = text(pick(document, "compute.userData")) or ""
    data = properties.unwrap(encoded.encode(errors="replace"), b"base64", "Azure user data")
    if disc is None and pick(document, "extended.compute.hasCustomData") in ("true", True):
        if not data:
            raise Failure(
                f"{_NO_DISC}. Azure attaches it for the first boot only; "
                "after that, set the VM's user data to the same content"
            )
        log.warn(f"{_NO_DISC}, so only its user data is read")
    documents = {"Azure user data": data} if data != custom_data else {}
    documents["Azure custom data"] = custom_data or b""
    with_disks = _CLOUD._replace(places={**_CLOUD.places, "disks": lambda _: disk_names.AZURE})
    # Templates for cloud-init find the document under `imds`.
    return from_platform(
        documents,
        lambda: with_disks.describe(document | {"imds": document}),
        optional="Azure user data" if custom_data else "",
    )


def check_in() -> None:
    """Tell Azure that the VM is ready, or that its first boot has failed."""
    from ebc_providers.framework import hyperv  # The providers do not need it.

    if agents.azure_provisions():
        log.info("the check-in is left to Azure's agent, which provisions this VM")
        return
    failure = first_boot.failure() or azure_admin.lockout()
    hyperv.report(failure)
    wireserver.report(failure)


def hand_over() -> None:
    """Tell Azure's agent, before it starts, that it is not to provision this VM as well."""
    agents.take_provisioning_from_azure()
