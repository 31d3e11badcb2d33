"""The guestinfo keys that hold user data."""

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.userdata import limits
from ebc_core.userdata.tree import from_base64
from ebc_publish import payload

_IGNITION = "guestinfo.ignition.config.data"
_OLD_IGNITION = "guestinfo.coreos.config.data"
_USER_DATA = "guestinfo.userdata"


def values(config: payload.Payload | None) -> dict[str, str]:
    """Every key that a guest reads. vSphere removes those that are blank."""
    keys = (_IGNITION, _OLD_IGNITION, _USER_DATA)
    wanted = {key + suffix: "" for key in keys for suffix in ("", ".encoding")}
    if config:
        key = _IGNITION if config.generation else _USER_DATA
        wanted |= {key: payload.packed(config.data), f"{key}.encoding": "gzip+base64"}
        if len(wanted[key]) > (limit := limits.PLATFORMS["VMware guestinfo"][0]):
            log.warn(
                f"{key} takes {len(wanted[key]):,} bytes, and only {limit:,} are sure to reach "
                "the guest; consider `ebc-publish bucket`"
            )
    return wanted


def user_data(extra_config: dict[str, str], machine: str) -> bytes:
    """What a guest would read, as one document."""
    present = {key: value for key, value in extra_config.items() if value.strip()}
    documents = []
    for key in (_IGNITION if _IGNITION in present else _OLD_IGNITION, _USER_DATA):
        if present.get(key, "---").strip() == "---":  # As cloud-init redacts it.
            continue
        source, data = f"{key} of {machine}", present[key].encode()
        try:
            data = from_base64(data) if "64" in present.get(f"{key}.encoding", "") else data
        except ValueError:
            raise Failure(f"{source} must be base64, but is not; publish it again") from None
        log.info(f"read {source}")
        documents.append(payload.unpacked(data, source))
    if not documents:
        log.info(f"{machine} has no user data in guestinfo")
    return payload.envelope(documents) if len(documents) > 1 else b"".join(documents)
