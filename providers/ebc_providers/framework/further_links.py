"""Whether the links and addresses that a platform's service lists are ours to configure."""

import re
from contextlib import suppress

from ebc_core.runtime import etc_cloud, limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import lookup
from ebc_providers.framework import discs, earlier
from ebc_providers.framework.results import Found

_CNI_FOLDER = "/etc/cni/net.d"
# The Kubernetes plug-ins that can give the machine's further links and addresses to pods.
_PLUG_INS = rb'"type"\s*:\s*"(aws-cni|azure-vnet|cilium-cni|terway)"'


def switch(datasource: str, key: str) -> bool | None:
    """Return a flag under cloud-init's `datasource` in /etc/cloud, or None if it is not given."""
    if not etc_cloud.mentions(key):
        return None
    from ebc_core.userdata.formats.cloud_config import image_files  # It loads YAML.

    given = image_files.at("datasource", datasource, key)
    return None if given is None else given.as_flag()


def unless_turned_off(found: Found, datasource: str, key: str) -> Found:
    """Return the facts, with no new network if the image's flag is false."""
    if "provision" not in found.settings or switch(datasource, key) is not False:
        return found
    log.info(f"no network is taken from the platform, as {key} in /etc/cloud asks")
    return _with_earlier_network(found)


def unless_for_pods(found: Found) -> Found:
    """Return the facts, with the network that they had before if a plug-in now adds to it.

    The platform lists a pod's address as the machine's. A host that took it would cut the pod off.
    """
    if "provision" not in found.settings or not (plug_in := _plug_in()):
        return found
    log.info(f"new links and addresses are left to {plug_in}, which may give them to pods")
    return _with_earlier_network(found)


def _with_earlier_network(found: Found) -> Found:
    """Return the facts with the network that is in force, which a gather must not lose."""
    network = lookup(earlier.facts(found.settings["platform"]["name"]), "provision", "network")
    provision = {"provision": {"network": network}} if network else {}
    return found._replace(settings={"platform": found.settings["platform"], **provision})


def _plug_in() -> str | None:
    with suppress(Failure, OSError):  # Another program's files must not cost the facts.
        for name in discs.names(_CNI_FOLDER):
            if name.endswith((".conf", ".conflist", ".json")):
                text = limits.read_node_file(f"{_CNI_FOLDER}/{name}") or b""
                if found := re.search(_PLUG_INS, text):
                    return found[1].decode()
    return None
