"""A platform's network, as part of what its facts provider prints.

What is unusable in it is left out with a warning, and never costs the machine its SSH keys.
"""

from collections.abc import Callable

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, to_json_value
from ebc_providers.framework import facts
from ebc_providers.framework.results import Found


def added(found: Found, desc: str, read: Callable[[], object], is_openstack: bool = False) -> Found:
    """`found`, with the network in the document that `read` gives, parsed or as bytes.

    That is in version 1 or 2, or with `is_openstack` in the format of network_data.json.
    """
    try:
        network = _translated(document, desc, is_openstack) if (document := read()) else None
    except Failure as failure:
        reason = str(failure).removeprefix(desc).removeprefix(": ").strip()
        log.warn(f"the network in {desc} is left out: {reason}")
        return found
    if not network:
        return found
    return found._replace(settings=found.settings | {"provision": {"network": network}})


def _translated(document: object, desc: str, is_openstack: bool) -> Table:
    # These load the schema, which is slow, and most platforms give no network.
    from ebc_core.userdata.formats.network import openstack, repair, translate

    def warn(message: str) -> None:
        log.warn(f"{desc}: {message}")

    if isinstance(document, bytes):
        document = facts.yaml_object(document, desc, example="version: 2")
    if is_openstack:
        document = openstack.as_version1(document)
    network: Table = to_json_value(translate.translate(document, warn), ("network",))
    repair.repair(network, warn)
    return network
