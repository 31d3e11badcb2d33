"""The order of the work: fit the settings to the machine, render, write, and tell the manager."""

from collections.abc import Collection

import msgspec

from ebc_apply.job import Action, Job
from ebc_apply.network import (
    fallback,
    fitting,
    links,
    live,
    managers,
    network_manager,
    networkd,
    resolver,
)
from ebc_apply.network.fitting import Fitted
from ebc_apply.network.links import Link
from ebc_apply.tree import commit, history
from ebc_apply.tree.view import Item, Tree
from ebc_core import state
from ebc_core.runtime import log, network_files, node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.provision import place
from ebc_core.sections.network_model import NetworkConfig
from ebc_core.settings import network_layers
from ebc_core.state.delivered import read_delivery


class _Record(msgspec.Struct):
    """It exists while files of ours may."""

    origin: str | None  # The settings file that they came from.
    in_force: bool = False  # Whether the manager has been told of them.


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
    """Make `network` the node's. A missing link is an error only for the keys in `strict`."""
    origin, dry_run = job.origin, job.dry_run
    record = state.read_struct(state.NETWORK_RECORD, _Record)
    if record and (origin is None or record.origin != origin) and not any(network.devices()):
        return []  # Settings that describe no link leave alone what other settings have made.
    tree, acts_now = Tree(), node.is_live() and not dry_run
    fitted = _fitted(network, strict, tree, acts_now)
    manager = managers.choose(network.renderer, tree) if any(fitted.network.devices()) else None
    _refuse_strangers(wanted := _render(fitted, manager), tree)
    new_names = fitted.new_names() if node.is_live() else {}
    if acts_now and (failed := live.rename(new_names)):
        new_names = {old: new for old, new in new_names.items() if new not in failed}
        fitted = fitted._replace(network=fitting.without_names(fitted.network, failed))
        wanted = _render(fitted, manager)
    if manager == managers.NETWORK_MANAGER:
        for path in network_manager.without_effect(fitted.network):
            log.warn(f"{place('network', *path)} has no effect under NetworkManager")
    tree.now_planning(("provision", "network"))
    _plan(wanted, tree)
    changes = tree.changes()
    history.note(job, changes)
    if not dry_run and (changes or new_names or record != _settled(wanted, origin)):
        state.write_record(state.NETWORK_RECORD, msgspec.to_builtins(_Record(origin)))
        commit.commit(changes)
        if acts_now:
            is_resumed = bool(record and not record.in_force)
            live.activate(manager, changes, list(wanted), is_resumed)
            live.wait_for_addresses(fitted.static_addresses())
        if settled := _settled(wanted, origin):
            state.write_struct(state.NETWORK_RECORD, settled)
        else:
            state.remove(state.NETWORK_RECORD)
    is_unserved = manager == managers.NETWORKD and not managers.has_resolved(tree)
    changes += resolver.write(fitted.network if is_unserved else NetworkConfig(), job)
    renames = [Action("rename", f"{old} to {new}") for old, new in new_names.items()]
    return renames + [Action(change.action, change.path) for change in changes]


def _settled(wanted: dict[str, str], origin: str | None) -> _Record | None:
    return _Record(origin, in_force=True) if wanted else None


def _fitted(network: NetworkConfig, strict: Collection[str], tree: Tree, acts_now: bool) -> Fitted:
    present = links.present()
    if acts_now and _may_be_loading(network, present or []):
        live.wait_for_drivers()
        present = links.present()
    fitted = fitting.fit(network, present, strict)
    is_configured = any(fitted.found.values()) if present else any(network.devices())
    if network.fallback and not is_configured and (link := _fallback(present, tree, acts_now)):
        ethernets = fitted.network.ethernets | {fallback.KEY: fallback.entry(link)}
        return fitted._replace(network=msgspec.structs.replace(fitted.network, ethernets=ethernets))
    return fitted


def _may_be_loading(network: NetworkConfig, present: list[Link]) -> bool:
    """Whether a link that is needed has yet to appear, or may still be renamed by udev."""
    ethernets = network.ethernets.items()
    if any(each.set_name or not links.matching(key, each, present) for key, each in ethernets):
        return True
    return network.fallback and not present


def _fallback(present: list[Link] | None, tree: Tree, acts_now: bool) -> Link | None:
    if present is None:
        log.info("the fallback's link is chosen at boot, since this root has no /sys")
        return None
    if source := fallback.image_configuration(present, tree):
        log.info(f"the fallback is not needed: {source} configures a link")
        return None
    if not (candidates := fallback.candidates(present)):
        log.warn("the fallback finds no Ethernet link; is its driver in the image?")
        return None
    paths = (path for path in network_files.written() if fallback.KEY in path)
    earlier = "".join(tree.read(path) or "" for path in paths)
    if kept := next((link for link in candidates if f"={link.mac}\n" in earlier), None):
        return kept
    if acts_now and len(candidates) > 1 and not candidates[0].has_carrier:
        live.wait_for_a_carrier(candidates)
        candidates = fallback.candidates(links.present() or []) or candidates
    return candidates[0]


def _render(fitted: Fitted, manager: str | None) -> dict[str, str]:
    if manager == managers.NETWORK_MANAGER:
        names = {key: found[0].name for key, found in fitted.found.items() if found}
        return network_manager.render(fitted.network, names)
    return networkd.render(fitted.network)


def _refuse_strangers(wanted: dict[str, str], tree: Tree) -> None:
    for path in sorted(wanted.keys() - network_files.written()):
        if tree.get(tree.resolve(path)):
            raise Failure(f"{path} was not written by early-boot-config; rename or remove it")


def _plan(wanted: dict[str, str], tree: Tree) -> None:
    for path in network_files.written():
        if path not in wanted:
            tree.put(tree.resolve(path), None)
    for path, text in wanted.items():
        # NetworkManager ignores a keyfile that others can read. networkd does not run as root.
        mode = 0o600 if path.startswith(network_manager.PREFIX) else 0o644
        tree.put(tree.resolve(path), Item("file", mode, content=(text.encode(),)))
