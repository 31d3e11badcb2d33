"""VMware: guestinfo, and the vApp properties."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from ebc_core import state
from ebc_core.logins.keys import START
from ebc_core.runtime import limits, log, node, offline
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Unreachable, retry
from ebc_core.settings import instance_data
from ebc_core.settings.tree import Table, lookup
from ebc_core.userdata.envelopes import gzip, properties
from ebc_providers.framework import discs, earlier, first_boot, ovf, platform_network, vmware_tools
from ebc_providers.framework import guestinfo_secrets as secrets
from ebc_providers.framework.facts import table, with_common_names, yaml_object
from ebc_providers.framework.results import Facts, Found, from_facts, from_platform

if TYPE_CHECKING:
    from ebc_providers.framework.seeds import Seed

_Reader = Callable[[str], bytes | None]
_METADATA, _ENVIRONMENT = "guestinfo.metadata", secrets.ENVIRONMENT
_VENDOR_DATA = "guestinfo.vendordata"
_DESC = "VMware metadata"
_PROPERTIES = ("instance-id", "hostname", "local-hostname", "public-keys", "network-config")
_DISCS = ("/media/cdrom", f"{state.MEDIA}/ovf env")


def facts() -> Found | None:
    """Set settings.platform from guestinfo.metadata, or else from the vApp properties.

    EARLY_BOOT_CONFIG_PLATFORM=vmware skips the test for VMware.
    """
    get, before = vmware_tools.reader(), earlier.facts("vmware")
    is_erased = _is_erased(get(_METADATA))
    document = _document(get)
    noted = lookup(before, "platform", secrets.FACT) or {}
    to_erase = {secrets.FACT: digests} if (digests := secrets.digests(get, document, noted)) else {}
    if is_erased and before:
        return Found(before | {"platform": before["platform"] | to_erase}, _DESC)
    if not document and discs.names(f"{state.MEDIA}/cidata"):
        # The NoCloud disc says who this machine is.
        return Found({"platform": to_erase}, _DESC) if to_erase else None
    found = from_facts(_with_ds(get, _describe(document, is_erased)), _DESC)
    platform = found.settings["platform"]
    platform |= _password(get, platform, before) | to_erase
    _wait_on_network(document.get("wait-on-network"))
    return platform_network.added(found, _DESC, lambda: _network(document))


def user_data() -> Found | None:
    """Read user data and vendor data from VMware guestinfo, through open-vm-tools.

    The vApp properties in guestinfo.ovfEnv are used when no guestinfo key is set.
    EARLY_BOOT_CONFIG_PLATFORM=vmware skips the test for VMware.
    """
    get, seed = vmware_tools.reader(), None
    documents: dict[str, bytes | None] = {**properties.documents(get, "")}
    if not documents and (environment := get(_ENVIRONMENT)):
        documents |= ovf.documents(environment, _ENVIRONMENT)
    if not documents and (seed := _seed(_properties(get, "seedfrom"))):
        documents[seed.describe("user-data")] = seed.read("user-data")
    is_erased = not seed and (documents or _is_erased(_optional(get, _VENDOR_DATA)))
    if is_erased and not any(documents.values()):
        if applied := _applied_user_data():
            return applied
        for name in documents:
            log.advise(f"{name} was erased after an earlier first boot; set it again to apply it")

    def vendor_data() -> dict[str, bytes | None]:
        if (value := get(_VENDOR_DATA)) and not _is_erased(value):
            encoding = get(f"{_VENDOR_DATA}.encoding")
            return {_VENDOR_DATA: properties.unwrap(value, encoding, _VENDOR_DATA)}
        return {seed.describe("vendor-data"): seed.read("vendor-data")} if seed else {}

    documents = documents or {"guestinfo": None}
    needs_address = any(re.search(rb"local.ipv[46]", x or b"") for x in documents.values())
    return from_platform(
        documents, lambda: _with_ds(get, _describe(_document(get)), needs_address), vendor_data
    )


def check_in() -> None:
    """Erase the user data from guestinfo once it is applied, and put the VM's addresses there."""
    from ebc_core.runtime import addresses  # The providers seldom need these.
    from ebc_core.state import in_force

    if not (first_boot.failure() or in_force.is_being_replaced()):
        secrets.erase(lookup(state.read_settings(), "platform", secrets.FACT) or {})
    with suppress(Failure):  # The VM may have no network.
        _wait_for_addresses(bool)
    for family, address in addresses.by_family().items():
        vmware_tools.write(f"guestinfo.local-{family}", address.encode())


def _with_ds(get: _Reader, described: Facts, needs_address: bool = False) -> Facts:
    """Add what cloud-init has beside the document: the VM's addresses, or its name for a vApp."""

    def more() -> Table:
        from ebc_core.runtime import addresses  # Only templates and -cloud come here.

        if not get(_METADATA) and _environment(get)[0]:
            return instance_data.named("ovf")
        if needs_address and not offline.skips("the address for a template"):
            with suppress(Failure):
                _wait_for_addresses(bool)
        own = {f"local-{family}": x for family, x in addresses.by_family().items()}
        found: Table = {key: x for key, x in own.items() if key not in described.meta_data}
        if isinstance(network := described.meta_data.get("network"), dict):
            found["network"] = {"config": network} | network
        return {"meta_data": found}

    return described._replace(more=more)


def _is_erased(value: bytes | None) -> bool:
    return (value or b"").strip() == properties.REDACTED


def _optional(get: _Reader, key: str) -> bytes | None:
    with suppress(Failure):
        return get(key)
    return None


def _applied_user_data() -> Found | None:
    """Return what guestinfo gave before it was erased."""
    for layer in earlier.layers():
        if layer["name"].endswith("-vmware-guestinfo"):
            log.info("guestinfo has been erased, so the settings that it gave are kept")
            kept = Found(*(layer.get(field, {}) for field in Found._fields))
            # It was decoded then, and its settings are in force.
            return kept._replace(is_decoded=True, is_repeated=True)
    return None


def _password(get: _Reader, platform: Table, before: Table) -> Table:
    """Return the facts for the vApp property `password`. As in cloud-init, it has expired."""
    try:
        password = _properties(get, "password").get("password")
    except Failure as failure:  # The other facts have come from guestinfo.metadata.
        log.advise(f"the vApp properties are not read: {failure}")
        return {}
    if not password:
        return {}
    if _is_erased(password.encode()):
        hashed = lookup(before, "platform", "password-hash")
    else:
        from ebc_providers.framework import passwords  # Slow to load, and seldom needed.

        hashed = passwords.hashed(password, platform.get("instance-id", ""))
    return {"password-hash": hashed, "expire-password": True} if hashed else {}


def _wait_on_network(given: object) -> None:
    """Wait for an address of each family that the metadata's wait-on-network names."""
    flags = {family: str(lookup(given, family)).lower() for family in ("ipv4", "ipv6")}
    wanted = {family for family, flag in flags.items() if flag in ("true", "yes", "on", "1")}
    if wanted and not offline.skips("the address for wait-on-network"):
        try:
            _wait_for_addresses(wanted.issubset)
        except Failure as failure:
            log.warn(f"wait-on-network: {failure}")


def _wait_for_addresses(are_enough: Callable[[Iterable[str]], bool]) -> None:
    from ebc_core.runtime import addresses

    def look() -> None:
        if not are_enough(addresses.by_family()):
            raise Unreachable("there is none yet")

    retry(look, "an address", Deadline(node.timeout() / 3))


def _network(document: Table) -> object:
    """Return the network in the metadata or the vApp's properties.

    The metadata has a mapping or encoded text. The vApp property is always in base64.
    """
    if isinstance(given := document.get("network"), str):
        return _unwrapped(
            given.encode(errors="replace"), str(document.get("network.encoding") or ""), "network"
        )
    if not given and isinstance(text := document.get("network-config"), str):
        return _unwrapped(text.encode(errors="replace"), "base64", "network-config")
    return given


def _describe(document: Table, is_erased: bool = False) -> Facts:
    given = {key.replace("_", "-"): value for key, value in document.items()}
    # A machine whose metadata cloud-init has erased keeps the id that it had there.
    instance_id = given.get("instance-id") or (is_erased and earlier.instance_id("vmware"))
    platform = table(
        "vmware",
        instance_id=instance_id or node.dmi("product_uuid").lower(),
        hostname=given.get("local-hostname") or given.get("hostname"),
        ssh_keys=[given.get("public-keys-data"), given.get("public-keys")],
    )
    return Facts(platform, with_common_names(document, platform))


def _environment(get: _Reader) -> tuple[bytes, str]:
    """Return the OVF environment, from guestinfo or else from a disc, and its name."""
    source, xml = _ENVIRONMENT, get(_ENVIRONMENT)
    for folder in () if xml else _DISCS:
        for name in discs.names(folder):
            if not xml and discs.folded(name) == "ovf_env.xml":
                source = f"{folder}/{name}"
                xml = limits.read_node_file(source, limits.ENCODED_USER_DATA)
    return xml or b"", source


def _properties(get: _Reader, *keys: str) -> dict[str, str]:
    return ovf.single_values(*_environment(get), keys)


def _seed(given: Mapping[str, str]) -> "Seed | None":
    if "seedfrom" not in given:
        return None
    from ebc_providers.framework import seed_from  # It loads ssl, which few VMs need.

    return seed_from.follow(given["seedfrom"])


def _document(get: _Reader) -> Table:
    if document := _metadata(get, _METADATA):
        return document
    source = _environment(get)[1]
    given = _properties(get, *_PROPERTIES, "seedfrom", _METADATA, f"{_METADATA}.encoding")
    own: Table = {key: given[key] for key in _PROPERTIES if key in given}
    if (keys := own.get("public-keys", "")).lstrip().startswith(("ssh-", "ecdsa-", "sk-")):
        # XML turns a line break into a space. A key with options in front must stay whole.
        own["public-keys"] = re.sub(rf" (?={START})", "\n", keys)
    if seed := _seed(given):
        own = yaml_object(seed.read("meta-data"), seed.describe("meta-data")) | own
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
