"""SettingsJson: what a provider prints."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from ebc_core.runtime import conditions, limits
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, to_json_value

# While this is set, our providers give their user data as it is, and no settings.
TEXT_VARIABLE = "EARLY_BOOT_CONFIG_AS_TEXT"
# With allowed signers, the gather takes only user data that comes with this variable's value.
PROOF_VARIABLE = "EARLY_BOOT_CONFIG_PROOF"
_SHAPE = 'expected {"json": {...}, "desc": "..."}, or nothing; logs belong on stderr'


class Layer(NamedTuple):
    """One provider's or one file's settings."""

    name: str
    desc: str
    settings: Table
    # Where it was merged from drop-in files, MIME parts or the like: the settings of each by name.
    parts: Mapping[str, Table] = {}
    # The key of each entry that vendor data has changed, with its value without vendor data.
    vendor: Sequence[tuple[Sequence[str], Any]] = ()
    # For safe mode alone: logins that were meant, and that the settings lack.
    salvaged: Mapping[str, Any] = {}
    # For `cloud-init query` alone: `ds` or, under TEXT_VARIABLE, `userdata` and `vendordata`.
    for_cloud_init: Mapping[str, Any] = {}
    is_repeated: bool = False  # The source has erased its data, so this is what it gave earlier.


def dumps(
    settings: Table,
    desc: str,
    parts: Mapping[str, Table] | None = None,
    vendor: Sequence[object] = (),
    salvaged: Table | None = None,
    for_cloud_init: Mapping[str, Any] | None = None,
    is_decoded: bool = False,
    is_repeated: bool = False,
) -> str:
    """The parts only explain. They go to our own orchestrator alone, and only within its limit."""
    document: Table = {"json": settings, "desc": desc} | (_proof() if is_decoded else {})
    if is_repeated:
        document["repeated"] = True
    if salvaged:
        document["salvaged"] = salvaged
    if for_cloud_init:
        document["cloud-init"] = for_cloud_init
    if vendor and conditions.STARTED_VARIABLE in os.environ:
        document["vendor"] = vendor
    if parts and conditions.STARTED_VARIABLE in os.environ:
        text = json.dumps(document | {"parts": parts}, ensure_ascii=False)
        if len(text) < limits.PROVIDER_OUTPUT // 4:  # A character has up to four bytes.
            return text
    return json.dumps(document, ensure_ascii=False)


def loads(name: str, output: bytes) -> Layer | None:
    """A provider's stdout as a layer, or None when it is blank."""
    if not output.strip():
        return None
    try:
        document = json.loads(output)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Failure(f"its output is not JSON ({place}): {_SHAPE}") from None
    except ValueError:
        raise Failure(f"its output is not JSON in UTF-8: {_SHAPE}") from None
    except RecursionError:
        raise Failure(limits.TOO_DEEP) from None
    if not isinstance(document, dict) or not isinstance(document.get("json"), dict):
        raise Failure(f'its output has no "json" object: {_SHAPE}')
    desc = document.get("desc", name)
    if not isinstance(desc, str):
        raise Failure(f'its "desc" is not a string: {_SHAPE}')
    parts = to_json_value(document.get("parts", {}), ())
    if not isinstance(parts, dict) or not all(isinstance(each, dict) for each in parts.values()):
        raise Failure('its "parts" is not an object of objects; correct it, or leave it out')
    settings, vendor = to_json_value(document["json"]), _vendor(document.get("vendor", []))
    if not isinstance(salvaged := to_json_value(document.get("salvaged", {})), dict):
        raise Failure('its "salvaged" is not an object; correct it, or leave it out')
    if not isinstance(extra := to_json_value(document.get("cloud-init", {})), dict):
        raise Failure('its "cloud-init" is not an object; correct it, or leave it out')
    desc, is_repeated = to_json_value(desc, ("desc",)), document.get("repeated") is True
    return Layer(name, desc, settings, parts, vendor, salvaged, extra, is_repeated)


def dumps_salvaged(settings: Table) -> str:
    """Return the line with which a provider that fails gives safe mode what it could read."""
    return json.dumps({"salvaged": settings} | (_proof() if settings else {}))


def _proof() -> Table:
    """Return what tells the gather that the decoder, which verifies signatures, gave this."""
    return {"proof": proof} if (proof := os.environ.get(PROOF_VARIABLE)) else {}


def loads_salvaged(output: bytes) -> Table | None:
    """Return the settings in the last such line of a failed provider's stdout, if it has one."""
    line = output.rstrip().rpartition(b"\n")[2]
    try:
        found = to_json_value(json.loads(line)["salvaged"])
    except (Failure, ValueError, LookupError, TypeError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _vendor(given: object) -> list[tuple[Sequence[str], Any]]:
    if given == []:
        return []
    import msgspec  # Most providers have no vendor data, and a provider itself never loads this.

    key = Annotated[list[str], msgspec.Meta(min_length=1, max_length=limits.NESTING)]
    try:
        return list(msgspec.convert(to_json_value(given, ()), list[tuple[key, Any]]))
    except msgspec.ValidationError:
        raise Failure('its "vendor" is not a list of [KEY, VALUE]; leave it out') from None
