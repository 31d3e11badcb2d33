"""From a source's bytes to the settings that its provider prints."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ebc_core.runtime import deadline, etc_cloud, limits, log, node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.settings import settings_json
from ebc_core.settings.merge import lost_additions, merge
from ebc_core.settings.tree import Table
from ebc_core.userdata import hand_over
from ebc_core.userdata.decode import decode
from ebc_core.userdata.image_drop_ins import skip_application_data
from ebc_core.userdata.origin import Facts as Facts
from ebc_core.userdata.origin import Origin
from ebc_providers.framework import instance_data

_VENDOR_SECONDS = 60  # How long the owner's boot waits for vendor data, at most.


class Found(NamedTuple):
    """What a source returns when it has data. As text, it is SettingsJson."""

    settings: Table
    desc: str
    parts: Mapping[str, Table] = {}  # This and the next two are as in a layer.
    vendor: Sequence[tuple[Sequence[str], Any]] = ()
    for_cloud_init: Mapping[str, Any] = {}
    is_decoded: bool = False  # Without this, an image with allowed signers takes only facts.
    is_repeated: bool = False  # As in a layer.

    def __str__(self) -> str:
        meant = hand_over.as_meant()
        return settings_json.dumps(
            self.settings,
            self.desc,
            self.parts,
            self.vendor,
            meant,
            self.for_cloud_init,
            self.is_decoded,
            self.is_repeated,
        )


def from_facts(facts: Facts, desc: str) -> Found:
    return Found({"platform": facts.platform}, desc, for_cloud_init=instance_data.of(facts))


def _as_text(**kinds: Mapping[str, bytes | None]) -> Found:
    texts = {kind: instance_data.as_text(documents) for kind, documents in kinds.items()}
    return Found({}, "user data as text", for_cloud_init=texts)


def from_bytes(data: bytes | None, desc: str, origin: Origin | None = None) -> Found | None:
    if settings_json.TEXT_VARIABLE in os.environ:
        return _as_text(userdata={desc: data})
    if data:
        log.debug(f"read {len(data)} bytes from {desc}")
        origin = origin or Origin(at_boot=True)
        hand_over.note({desc: data}, origin)
        earlier = len(origin.parts)
        if (settings := decode(data, desc, origin=origin)) is not None:
            return Found(settings, desc, origin.parts_since(earlier, desc), is_decoded=True)
    log.info(f"no user data in {desc}")
    return None


def from_file(name: str, is_images_own: bool = False) -> Found | None:
    origin = Origin(at_boot=True, is_trusted=is_images_own)
    return from_bytes(limits.read_node_file(name), name, origin)


def from_documents(
    documents: dict[str, bytes],
    desc: str,
    added: tuple[str, Found] | None = None,
    is_images_own: bool = False,
) -> Found | None:
    """Several documents of one source, merged in order. `desc` names the place if it is empty.

    `added` is one more layer, after the name of the document that it follows, or "" to come first.
    """
    if settings_json.TEXT_VARIABLE in os.environ:
        return _as_text(userdata=documents)
    hand_over.note(documents, origin := Origin(at_boot=True, is_trusted=is_images_own))
    layers = [from_bytes(data, name, origin) for name, data in documents.items()]
    if added:
        layers.insert(["", *documents].index(added[0]), added[1])
    return _merged(list(filter(None, layers))) if documents else from_bytes(None, desc)


def from_platform(
    user_data: Mapping[str, bytes | None],
    facts: Callable[[], Facts],
    vendor_data: Callable[[], Mapping[str, bytes | None]] = dict,
    optional: str = "",
) -> Found | None:
    """Merge a platform's user data over its vendor data. Each maps a document's name to its bytes.

    `facts` may ask the platform, so it is called only for a document that needs them. The document
    that `optional` names may be meant for an application, whatever the image says.
    """
    if settings_json.TEXT_VARIABLE in os.environ:
        return _as_text(userdata=user_data, vendordata=vendor_data())
    user, found = Origin(facts, at_boot=True), list[Found]()
    hand_over.note(user_data, user)
    for name, data in user_data.items():
        user.skips_application_data = (lambda: True) if name == optional else skip_application_data
        found += filter(None, [from_bytes(data, name, user)])
    if not user.wants_vendor_data or _image_refuses_vendor_data():
        log.info("vendor data is left out, as the user data or the image asks")
        return _merged(found)
    with deadline.at_most(min(_VENDOR_SECONDS, node.timeout() / 3)), log.only_advice():
        below = _usable_vendor_data(vendor_data, user, found)
    whole = _merged([*below, *found])
    if not (whole and below):
        return whole
    from ebc_core.schema.vendor_entries import changes

    owners = merge(each.settings for each in found)
    return whole._replace(vendor=list(changes(whole.settings, owners)))


def _image_refuses_vendor_data() -> bool:
    if not etc_cloud.mentions("vendor_data"):
        return False
    from ebc_core.userdata.formats.cloud_config import image_files  # It loads YAML.

    return (
        given := image_files.at("vendor_data", "enabled")
    ) is not None and given.as_flag() is False


def _usable_vendor_data(
    read: Callable[[], Mapping[str, bytes | None]], user: Origin, above: list[Found]
) -> list[Found]:
    """Nobody can edit vendor data, so what is unusable in it is skipped with a warning."""
    try:
        documents = {name: data for name, data in read().items() if data}
    except (Failure, OSError) as error:
        log.warn(f"skipping vendor data: {describe_error(error)}")
        return []
    if not documents:
        return []
    from ebc_providers.framework import vendor_settings  # It loads the schema, which is slow.

    owners = merge(each.settings for each in above)
    vendor = Origin(user.facts, at_boot=True, is_vendor_data=True)
    vendor.expires_passwords, vendor.access_lists = user.expires_passwords, user.access_lists
    if vendor_settings.made_users(owners):
        vendor.access_lists.add("users")
    found: list[Found] = []
    for name, data in reversed(documents.items()):
        try:
            settings = decode(data, name, origin=vendor) or {}
        except (Failure, OSError) as error:
            log.warn(f"skipping vendor data: {describe_error(error)}")
            continue
        vendor_settings.leave_to_the_owner(settings, owners, "users" in vendor.access_lists)
        later = merge([*(each.settings for each in found), owners])
        if settings := vendor_settings.usable(settings, later, name):
            found.insert(0, Found(settings, name, is_decoded=True))
    return found


def _merged(found: list[Found]) -> Found | None:
    if not found:
        return None
    tables = [each.settings for each in found]
    for number, warning in lost_additions(tables):
        log.warn(f"{found[number].desc}: {warning}")
    parts = {n: part for f in found for n, part in (f.parts or {f.desc: f.settings}).items()}
    desc = " and ".join(each.desc for each in found)
    is_decoded = all(each.is_decoded for each in found)
    return Found(merge(tables), desc, {} if set(parts) == {desc} else parts, is_decoded=is_decoded)
