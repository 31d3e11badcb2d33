"""The order of the work: fit the settings to the machine, render, write, and tell the manager."""

from collections.abc import Callable, Collection
from importlib import import_module
from types import ModuleType

from msgspec.structs import replace

from ebc_apply.job import Action, Job
from ebc_apply.network import (
    fallback,
    fitting,
    links,
    live,
    managers,
    ownership,
    resolver,
)
from ebc_apply.network.fitting import Fitted
from ebc_apply.network.links import Link
from ebc_apply.network.ownership import Record
from ebc_apply.tree import commit, history
from ebc_apply.tree.view import Change, Item, Tree
from ebc_core import state
from ebc_core.runtime import log, network_files, node, systemd
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.provision import place
from ebc_core.sections.network_model import Ethernet, NetworkConfig
from ebc_core.settings import network_layers
from ebc_core.state.delivered import read_delivery

_SECONDS_FOR_A_LEASE = 10


def apply(job: Job) -> list[Action]:
    network, strict = job.settings.provision.network, _strict_keys(job)
    with job.lock():
        try:
            return configure(network, strict, job)
        except (Failure, OSError) as error:
            if strict or job.origin != state.SETTINGS:
                raise
            # Nobody can correct the platform's network, and the SSH keys are still to come.
            log.warn(f"the network is not configured: {describe_error(error)}")
            return []


def _strict_keys(job: Job) -> set[str]:
    """Return the keys of the entries whose faults are errors."""
    devices = job.settings.provision.network.devices()
    strict = {key for kind, key, _ in devices if not _may_be_skipped(kind, job)}
    if job.origin == state.SETTINGS:
        strict -= network_layers.keys_of_the_platform(read_delivery().tables())
    return strict


def _may_be_skipped(kind: str, job: Job) -> bool:
    """Tell whether `skip-keys` lets the boot go on if the image cannot apply this kind."""
    if kind in network_layers.WIRED_KINDS:
        return False
    return bool({"*", f"network.{kind}"} & set(job.settings.provision.cloud_config.skip_keys))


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
    if origin == state.SETTINGS and (network.fallback or any(fitted.found.values())):
        tree.now_planning(("provision", "network"))
        ownership.drop_cloud_inits(tree)
    if fitting.may_need_netplan(fitted.network):
        from ebc_apply.network import netplan  # It loads PyYAML.

        fitted = netplan.share(fitted, strict, tree, node.is_live() and not job.dry_run)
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
    fallback_link: Link | None = None,
) -> list[Action]:
    """Write these entries and the fallback, and remove our other files unless `record` has them."""
    acts_now, kept, given = node.is_live() and not job.dry_run, record.owners, fitted
    has_own_key = any(key == fallback.KEY for _, key, _ in fitted.network.devices())
    rivals = entry = None
    if record.fallback_for and not has_own_key and kept.keys().isdisjoint(fallback.PATHS):
        rivals = fallback.Rivals(fitted, kept, tree)
        for file in rivals.unread if warns_of_unread else ():
            log.warn(f"{file.path} has no effect: no network manager of this machine accepts it")
        if (entry := rivals.entry(acts_now, fallback_link)) and rivals.link:
            ethernets = fitted.network.ethernets | {fallback.KEY: entry}
            found = fitted.found | {fallback.KEY: [rivals.link]}
            fitted = fitted._replace(
                network=replace(fitted.network, ethernets=ethernets), found=found
            )
    network = fitted.network
    manager = managers.choose(network.renderer, tree) if any(network.devices()) else None
    written = ownership.written(tree)
    _refuse_strangers((wanted := _render(fitted, manager)).keys() - written, tree)
    new_names = fitted.new_names() if node.is_live() else {}
    if acts_now and (failed := live.rename(new_names)):
        new_names = {old: new for old, new in new_names.items() if new not in failed}
        fitted = fitted._replace(network=fitting.without_names(network, failed))
        wanted = _render(fitted, manager)
    for path in _renderer(manager).without_effect(_own_part(fitted)) if not fallback_link else ():
        name = str(manager).removesuffix(".service")
        log.warn(f"{place('network', *path)} has no effect under {name}")
    usual, late, _ = fallback.PATHS
    if entry and rivals and usual in wanted and any(f.kind == "netplan" for f in rivals.unread):
        wanted[late] = wanted.pop(usual)  # A command may yet install netplan and apply that file.
    tree.now_planning(("provision", "network"))
    dropped = _dropped_links(set(written) - kept.keys(), fitted, tree)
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
            paths = [path for path in wanted if not _is_for_the_roots_link(path, fitted)]
            live.activate(manager, changes, paths, not record.in_force, dropped)
            has_left = any(change.old and change.path in fallback.PATHS for change in changes)
            if rivals and (has_left or not record.in_force):
                live.hand_over(rivals.given)
            live.wait_for_addresses(fitted.static_addresses())
        if settled:
            state.write_struct(state.NETWORK_RECORD, settled)
        else:
            state.remove(state.NETWORK_RECORD)
    is_alone = not kept and (own or not record.fallback_for or job.origin in record.fallback_for)
    is_whole = job.origin == state.SETTINGS or is_alone
    if kept and is_whole and not has_entries:
        with log.errors_only():  # The network phase has warned.
            network = fitting.fit(
                job.settings.provision.network, links.present(), _strict_keys(job)
            ).network
    if entry or (rivals and rivals.leases_name_servers()):
        leasing = {fallback.KEY: Ethernet(dhcp4=True, dhcp6=True)}
        network = replace(network, ethernets=network.ethernets | leasing)
    has_servers = any(device.nameservers.addresses for _, _, device in network.devices())
    if has_entries if has_servers else is_whole or (changes and rivals and not kept):
        changes += _write_name_servers(network, manager, job, tree)
    is_new = any(change.new and change.path in fallback.PATHS for change in changes)
    if acts_now and entry and rivals and is_new and not fallback_link:
        in_force = replace(record, in_force=True)
        _try_other_links(
            rivals, lambda to: _put_in_force(given, in_force, job, Tree(), has_entries, False, to)
        )
    renames = [Action("rename", f"{old} to {new}") for old, new in new_names.items()]
    return renames + [Action(change.action, change.path) for change in changes]


def _write_name_servers(
    network: NetworkConfig, manager: str | None, job: Job, tree: Tree
) -> list[Change]:
    if any(network.devices()):
        manager = manager or managers.choose(network.renderer, Tree())
    is_unserved = manager == managers.NETWORKD and not managers.has_resolved(tree)
    return resolver.write(network if is_unserved else NetworkConfig(), job)


def _try_other_links(rivals: fallback.Rivals, move: Callable[[Link], object]) -> None:
    """Move the fallback on until a link gives a default route. If none does, move it back.

    A cloud serves its metadata on the primary link, and that is not always the first by name.
    """
    others = rivals.other_links()
    if not (rivals.link and others and systemd.is_running()):
        return
    if live.wait_for_a_default_route(_SECONDS_FOR_A_LEASE):
        return
    live.wait_for_a_carrier(others)
    plugged = [link for link in rivals.other_links() if link.has_carrier]
    for link in plugged:
        log.info(f"the fallback has no default route yet, so it tries {link.name}")
        move(link)
        if live.wait_for_a_default_route(_SECONDS_FOR_A_LEASE):
            return
    if plugged:
        move(rivals.link)


def _is_for_the_roots_link(path: str, fitted: Fitted) -> bool:
    """Tell whether bringing this profile up would take the root's link down for a moment."""
    key = path.removeprefix(network_files.NETWORK_MANAGER_PREFIX).removesuffix(".nmconnection")
    return any(link.carries_root for link in fitted.found.get(key, ()))


def _dropped_links(earlier: set[str], fitted: Fitted, tree: Tree) -> set[str]:
    """Return the links that netplan has made for these files, and that it no longer gets."""
    if not (paths := [path for path in earlier if path.startswith(network_files.NETPLAN_PREFIX)]):
        return set()
    from ebc_apply.network import netplan

    made = {name for path in paths for name in netplan.virtual_links(tree.read(path) or "")}
    return made - set(fitted.for_netplan)


def _may_be_loading(network: NetworkConfig, present: list[Link]) -> bool:
    """Whether a link that is needed has yet to appear, or may still be renamed by udev."""
    ethernets = network.ethernets.items()
    if any(each.set_name or not links.matching(key, each, present) for key, each in ethernets):
        return True
    return network.fallback and not present


def _renderer(manager: str | None) -> ModuleType:
    name = "network_manager" if manager == managers.NETWORK_MANAGER else "networkd"
    return import_module(f"ebc_apply.network.{name}")


def _own_part(fitted: Fitted) -> NetworkConfig:
    keys = fitted.for_netplan
    return fitted.network.changed(dict.fromkeys(keys)) if keys else fitted.network


def _render(fitted: Fitted, manager: str | None) -> dict[str, str]:
    found = {key: each[0] for key, each in fitted.found.items() if len(each) == 1}
    renderer, own = _renderer(manager), _own_part(fitted)
    files: dict[str, str] = renderer.render(own, found)
    if manager == managers.NETWORKD and fitted.for_netplan and any(own.devices()):
        files |= renderer.WAIT_FOR_ALL_LINKS
    return files | dict(fitted.netplan_files)


def _refuse_strangers(new: set[str], tree: Tree) -> None:
    for path in sorted(new):
        if tree.get(tree.resolve(path)):
            raise Failure(f"{path} was not written by early-boot-config; rename or remove it")


def _plan(wanted: dict[str, str], earlier: set[str], tree: Tree) -> None:
    for path in sorted(earlier - wanted.keys()):
        tree.put(tree.resolve(path), None)
    for path, text in wanted.items():
        # Keyfiles and netplan's files may hold passwords. networkd does not run as root.
        mode = 0o600 if path.endswith((".nmconnection", ".yaml")) else 0o644
        tree.put(tree.resolve(path), Item("file", mode, content=(text.encode(),)))
