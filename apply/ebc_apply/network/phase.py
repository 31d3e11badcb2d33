"""The order of the work: fit the settings to the machine, render, write, and tell the manager."""

from collections.abc import Collection

from msgspec.structs import replace

from ebc_apply.job import Action, Job
from ebc_apply.network import (
    fallback,
    fitting,
    links,
    live,
    managers,
    network_manager,
    networkd,
    ownership,
    resolver,
)
from ebc_apply.network.fitting import Fitted
from ebc_apply.network.links import Link
from ebc_apply.network.ownership import Record
from ebc_apply.tree import commit, history
from ebc_apply.tree.view import Item, Tree
from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.provision import place
from ebc_core.sections.network_model import NetworkConfig
from ebc_core.settings import network_layers
from ebc_core.state.delivered import read_delivery


def apply(job: Job) -> list[Action]:
    network = job.settings.provision.network
    strict = {key for _, key, _ in network.devices()}
    if job.origin == state.SETTINGS:
        strict -= network_layers.keys_of_the_platform(read_delivery().tables())
    with job.lock():
        try:
            return configure(network, strict, job)
        except (Failure, OSError) as error:
            if strict or job.origin != state.SETTINGS:
                raise
            # Nobody can correct the platform's network, and the SSH keys are still to come.
            log.warn(f"the network is not configured: {describe_error(error)}")
            return []


def configure(network: NetworkConfig, strict: Collection[str], job: Job) -> list[Action]:
    """Make `network` this origin's. A missing link is an error only for the keys in `strict`."""
    tree, origin = Tree(), job.origin
    record = ownership.read(ownership.written(tree), origin)
    asking = [each for each in record.fallback_for or () if origin is None or each != origin]
    asking += [origin] if network.fallback and origin not in asking else []
    present = links.present()
    if node.is_live() and not job.dry_run and _may_be_loading(network, present or []):
        live.wait_for_drivers()
        present = links.present()
    fitted = fitting.fit(network, present, strict)
    kept = ownership.of_others(record, origin, fitted, tree)
    return _put_in_force(fitted, Record(origin, record.in_force, kept, asking), job, tree)


def reconsider_fallback(job: Job, is_final: bool) -> list[Action]:
    """Move, withdraw or bring back the fallback, now that the settings' files are written.

    `is_final` says that no package is still to come, which might bring a file's manager.
    """
    network = job.settings.provision.network
    with job.lock():
        tree = Tree()
        record = ownership.read(ownership.written(tree), job.origin)
        if network.fallback and not record.fallback_for:
            record.fallback_for = [job.origin]
        if not record.fallback_for:
            return []
        fitted = Fitted(NetworkConfig(renderer=network.renderer), {})
        try:
            return _put_in_force(fitted, record, job, tree, False, warns_of_unread=is_final)
        except (Failure, OSError) as error:
            log.warn(f"the fallback is left as it was: {describe_error(error)}")
            return []


def _put_in_force(
    fitted: Fitted,
    record: Record,
    job: Job,
    tree: Tree,
    has_entries: bool = True,
    warns_of_unread: bool = False,
) -> list[Action]:
    """Write these entries and the fallback, and remove our other files unless `record` has them."""
    acts_now, kept = node.is_live() and not job.dry_run, record.owners
    has_own_key = any(key == fallback.KEY for _, key, _ in fitted.network.devices())
    rivals = entry = None
    if record.fallback_for and not has_own_key and kept.keys().isdisjoint(fallback.PATHS):
        rivals = fallback.Rivals(fitted, kept, tree)
        for file in rivals.unread if warns_of_unread else ():
            log.warn(f"{file.path} has no effect: no network manager of this machine accepts it")
        if entry := rivals.entry(acts_now):
            ethernets = fitted.network.ethernets | {fallback.KEY: entry}
            fitted = fitted._replace(network=replace(fitted.network, ethernets=ethernets))
    network = fitted.network
    manager = managers.choose(network.renderer, tree) if any(network.devices()) else None
    written = ownership.written(tree)
    _refuse_strangers((wanted := _render(fitted, manager)).keys() - written, tree)
    new_names = fitted.new_names() if node.is_live() else {}
    if acts_now and (failed := live.rename(new_names)):
        new_names = {old: new for old, new in new_names.items() if new not in failed}
        fitted = fitted._replace(network=fitting.without_names(network, failed))
        wanted = _render(fitted, manager)
    if manager == managers.NETWORK_MANAGER:
        for path in network_manager.without_effect(network):
            log.warn(f"{place('network', *path)} has no effect under NetworkManager")
    usual, late, _ = fallback.PATHS
    if entry and rivals and usual in wanted and any(f.kind == "netplan" for f in rivals.unread):
        wanted[late] = wanted.pop(usual)  # A command may yet install netplan and apply that file.
    tree.now_planning(("provision", "network"))
    _plan(wanted, set(written) - kept.keys(), tree)
    changes = tree.changes()
    history.note(job, changes)
    own = {path: job.origin for path in wanted if not (entry and path in fallback.PATHS)}
    settled = replace(record, in_force=True, owners=kept | own) if wanted or kept else None
    stored = state.read_struct(state.NETWORK_RECORD, Record)
    if not job.dry_run and (changes or new_names or stored != settled):
        owners = (stored.owners if stored else {}) | kept | own
        state.write_struct(state.NETWORK_RECORD, replace(record, in_force=False, owners=owners))
        commit.commit(changes)
        if acts_now and (changes or new_names or not record.in_force):
            live.activate(manager, changes, list(wanted), not record.in_force)
            has_left = any(change.old and change.path in fallback.PATHS for change in changes)
            if rivals and (has_left or not record.in_force):
                live.hand_over(rivals.given)
            live.wait_for_addresses(fitted.static_addresses())
        if settled:
            state.write_struct(state.NETWORK_RECORD, settled)
        else:
            state.remove(state.NETWORK_RECORD)
    has_servers = any(device.nameservers.addresses for _, _, device in network.devices())
    is_alone = not kept and (own or not record.fallback_for or job.origin in record.fallback_for)
    is_whole = has_entries and (job.origin == state.SETTINGS or is_alone)
    if is_whole or has_servers or (entry and changes and not kept):
        is_unserved = manager == managers.NETWORKD and not managers.has_resolved(tree)
        changes += resolver.write(fitted.network if is_unserved else NetworkConfig(), job)
    renames = [Action("rename", f"{old} to {new}") for old, new in new_names.items()]
    return renames + [Action(change.action, change.path) for change in changes]


def _may_be_loading(network: NetworkConfig, present: list[Link]) -> bool:
    """Whether a link that is needed has yet to appear, or may still be renamed by udev."""
    ethernets = network.ethernets.items()
    if any(each.set_name or not links.matching(key, each, present) for key, each in ethernets):
        return True
    return network.fallback and not present


def _render(fitted: Fitted, manager: str | None) -> dict[str, str]:
    if manager == managers.NETWORK_MANAGER:
        names = {key: found[0].name for key, found in fitted.found.items() if found}
        return network_manager.render(fitted.network, names)
    return networkd.render(fitted.network)


def _refuse_strangers(new: set[str], tree: Tree) -> None:
    for path in sorted(new):
        if tree.get(tree.resolve(path)):
            raise Failure(f"{path} was not written by early-boot-config; rename or remove it")


def _plan(wanted: dict[str, str], earlier: set[str], tree: Tree) -> None:
    for path in sorted(earlier - wanted.keys()):
        tree.put(tree.resolve(path), None)
    for path, text in wanted.items():
        # NetworkManager ignores a keyfile that others can read. networkd does not run as root.
        mode = 0o600 if path.startswith(network_manager.PREFIX) else 0o644
        tree.put(tree.resolve(path), Item("file", mode, content=(text.encode(),)))
