"""What the gather takes from each provider in an image that has allowed signers.

The decoder verifies signatures. Every provider's output passes through here, so one that goes
around the decoder, whether ours or a site's, gives nothing.
"""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ebc_core import state
from ebc_core.runtime import cloud_init, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings import platform
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, lookup
from ebc_core.state.instance import Instance

if TYPE_CHECKING:
    from ebc_orchestrator.gather import Run

_OTHER_FACTS = ("tags", "disks", "to-erase", "accounts-left-to", "no-keys")


class Gate:
    def __init__(self) -> None:
        # The decoder prints this back. A document that a provider only passes on cannot hold it.
        self.proof = os.urandom(16).hex()

    def layer(self, layer: Layer, role: str | None, output: bytes) -> Layer:
        """Return as much of a provider's layer as counts, or fail if it is unsigned user data."""
        if role == "facts":
            kept = _facts_in(layer.settings, layer.name)
            return layer._replace(settings=kept, parts={}, vendor=(), salvaged={})
        if role == "image" or self.proof.encode() in output:
            return layer
        if layer.settings:
            raise Failure(
                f"its settings are not signed, and {node.ALLOWED_SIGNERS} allows only signed user "
                "data; have it run `early-boot-config convert --format provider` on a signed "
                "document or, if they are the image's own, give it the line `# ebc-role: image`"
            )
        return Layer(layer.name, layer.desc, {}, for_cloud_init=layer.for_cloud_init)

    def salvaged(self, settings: Table, role: str | None, output: bytes) -> Table:
        """Return as much as counts of what a provider that has failed could read."""
        if role == "facts":
            return _network_in(settings)
        return settings if role == "image" or self.proof.encode() in output else {}


def _network_in(settings: Table) -> Table:
    network = lookup(settings, "provision", "network")
    return {"provision": {"network": network}} if network else {}


def _facts_in(settings: Table, source: str) -> Table:
    """Return the platform's network and its facts. Whatever else it says is left out."""
    given, facts = settings.get("platform"), platform.read(settings.get("platform"))
    if facts.ssh_keys or facts.users or facts.password_hash:
        log.advise(f"{source}: the platform's keys, users and passwords are unsigned, so left out")
    if not isinstance(given, dict):
        return _network_in(settings)
    kept = {key: given[key] for key in given if key in facts.values or key in _OTHER_FACTS}
    return {"platform": kept} | _network_in(settings)


def check(settings: Table) -> None:
    """Fail if the merged settings would download what no signature covers."""
    from ebc_core.userdata import unverified  # An ordinary reboot needs no schema.

    unverified.refuse(settings)
    if cloud_init.is_enabled():
        log.warn(f"cloud-init is enabled, and does not heed {node.ALLOWED_SIGNERS}; remove it")


def allows_a_new_instance(known: Instance, ask: Callable[[], Sequence["Run"]]) -> bool:
    """Tell whether there is more behind a new id than the platform's word.

    A new instance loses the owner's logins. So it takes other hardware, or signed user data
    that has been verified now.
    """
    is_set_up = any(map(state.exists, (state.SETTINGS, state.ACCESS)))
    if known.is_on_other_hardware() or not (known.machine if known.by_cloud_init else is_set_up):
        return True
    runs = [run for run in ask() if not run.provider.role]
    layers = [run.layer.settings for run in runs if run.layer and not run.layer.is_repeated]
    # EC2's identity document gives the region, as a layer of its own.
    if any(set(each) - {"aws"} for each in layers) and not any(run.error for run in runs):
        return True
    log.warn("the instance id has changed, but no signed user data came with it, so it is ignored")
    return False
