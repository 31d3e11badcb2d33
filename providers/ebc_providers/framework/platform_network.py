"""A platform's network, as part of what its facts provider prints.

What is unusable in it is left out with a warning, and never costs the machine its SSH keys.
"""

import itertools
from collections.abc import Callable

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, to_json_value
from ebc_providers.framework import facts
from ebc_providers.framework.results import Found

_MOST_WARNINGS = 100


def added(found: Found, desc: str, read: Callable[[], object], is_openstack: bool = False) -> Found:
    """`found`, with the network in the document that `read` gives, parsed or as bytes.

    That is in version 1 or 2, or ifupdown's text, or with `is_openstack` a network_data.json.
    """
    try:
        network = _translated(document, desc, is_openstack) if (document := read()) else None
    except Failure as failure:
        reason = str(failure).removeprefix(desc).removeprefix(": ").strip()
        log.warn(f"the network in {desc} is left out: {reason}")
        return found
    if not network:
        return found
    provision = found.settings.get("provision", {}) | {"network": network}
    return found._replace(settings=found.settings | {"provision": provision})


def _translated(document: object, desc: str, is_openstack: bool) -> Table:
    # These load the schema, which is slow, and most platforms give no network.
    from ebc_core.userdata.formats.network import repair, translate

    count = itertools.count(1)

    def warn(message: str) -> None:
        if (number := next(count)) <= _MOST_WARNINGS:
            log.warn(f"{desc}: {message}")
        elif number == _MOST_WARNINGS + 1:
            log.warn(f"{desc}: it has further faults, which are not listed")

    text = document.decode("utf-8-sig", errors="replace") if isinstance(document, bytes) else ""
    stanzas = (line.split() for line in text.splitlines() if "iface" in line)
    if any(words[0] == "iface" and words[2:3] in (["inet"], ["inet6"]) for words in stanzas):
        from ebc_core.userdata.formats.network import ifupdown

        document = ifupdown.as_version1(text, warn)
    elif isinstance(document, bytes):
        document = facts.yaml_object(document, desc, example="version: 2")
    if is_openstack:
        from ebc_core.userdata.formats.network import openstack

        document = openstack.as_version1(document, warn)
    network: Table = to_json_value(translate.translate(document, warn), ("network",))
    repair.repair(network, warn)
    return network
