"""A network in cloud-init's version 1 or in netplan's version 2, as `provision.network`."""

from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.network import version1, version2
from ebc_core.userdata.formats.network.fields import Warn, as_text


def translate(document: object, warn: Warn) -> Table:
    """The result has not been validated. The document may have `network` as its only key."""
    given = as_text(document)
    if isinstance(given, dict) and list(given) == ["network"]:
        given = given["network"]
    if not given:
        return {}
    if not isinstance(given, dict):
        raise Failure("network must be a mapping, with `version: 1` or `version: 2` in it")
    if given.get("config") == "disabled":
        return {"fallback": False, "from-platform": False}
    version = given.get("version") or ("1" if "config" in given else "2")
    if version not in ("1", "2"):
        raise Failure("network.version must be 1 or 2")
    return version2.translate(version1.translate(given, warn) if version == "1" else given, warn)
