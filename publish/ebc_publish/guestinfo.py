"""The guestinfo keys that hold user data."""

from ebc_core.runtime import limits, log
from ebc_core.userdata.envelopes import properties
from ebc_publish import payload


def values(config: payload.Payload | None) -> dict[str, str]:
    """Every key that a guest reads. vSphere removes those that are blank."""
    keys = [key for spellings in properties.KEYS for key in spellings]
    wanted = {key + suffix: "" for key in keys for suffix in ("", ".encoding")}
    if config:
        key = properties.IGNITION_KEY if config.generation else properties.USER_DATA_KEY
        wanted |= {key: payload.packed(config.data), f"{key}.encoding": "gzip+base64"}
        if len(wanted[key]) > (limit := limits.PLATFORMS["VMware guestinfo"][0]):
            log.warn(
                f"{key} takes {len(wanted[key]):,} bytes, and only {limit:,} are sure to reach "
                "the guest; consider `ebc-publish bucket`"
            )
    return wanted


def user_data(extra_config: dict[str, str], machine: str) -> bytes:
    """What a guest would read, as one document."""
    found = properties.documents(lambda key: extra_config.get(key, "").encode(), f" of {machine}")
    documents = []
    for source, data in found.items():
        if data:
            log.info(f"read {source}")
            documents.append(payload.unpacked(data, source))
    if not documents:
        log.info(f"{machine} has no user data in guestinfo")
    return payload.envelope(documents) if len(documents) > 1 else b"".join(documents)
