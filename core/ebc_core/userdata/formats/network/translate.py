"""A network in cloud-init's version 1 or in netplan's version 2, as `provision.network`."""

from ebc_core.runtime.errors import Failure
from ebc_core.settings.network_layers import KINDS
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, dotted, lookup
from ebc_core.userdata.formats.network import version1, version2
from ebc_core.userdata.formats.network.fields import Report, Warn, as_text


def translate(document: object, warn: Warn, is_strict: bool = False) -> Table:
    """Return the network, which has not been validated. It may be under the key `network`.

    A part that cannot be read is left out with a warning or, if `is_strict`, raises a Failure.
    """
    given, report = as_text(document), Report(warn, is_strict)
    if isinstance(given, dict) and "network" in given:
        for key in given.keys() - {"network", "version"}:
            report.fault(f"{dotted((key,))} is beside network, and must be inside it")
        given = given["network"]
    if not given:
        return {}
    if not isinstance(given, dict):
        raise Failure("network must be a mapping, with `version: 1` or `version: 2` in it")
    if given.get("config") == "disabled":
        return {"fallback": False, "from-platform": False}
    version = "1" if "config" in given else "2"
    if given.get("version") not in (None, version) and list(given) != ["version"]:
        report.fault("network.version must be 1 beside `config`, and 2 otherwise")
    if version == "1":
        return version2.translate(version1.translate(given, report))
    _warn_of_empty_gateways(given, warn)
    return version2.translate(given)


def _warn_of_empty_gateways(network: Table, warn: Warn) -> None:
    """Warn of each `via:` with no value, as a template leaves it. Its route is valid without."""
    for kind in KINDS:
        for name, link in entries(network, kind):
            routes = lookup(link, "routes")
            for number, route in enumerate(routes if isinstance(routes, list) else ()):
                if isinstance(route, dict) and route.get("via", "") is None:
                    path = dotted((kind, name, "routes", number, "via"))
                    warn(f"{path} is empty, so the route has no gateway; fill it in or remove it")
