"""`adopt`, `leave`, `remove` and `forget`: which servers belong to the cluster."""

import os
from contextlib import ExitStack, nullcontext

from ebc_cluster import commands, eviction, guards
from ebc_cluster.guards import founding, keys, quorum
from ebc_cluster.host import failures, kubeadm, phases
from ebc_cluster.host.member import Member, refuse_if_left
from ebc_cluster.kubernetes import control_plane, join_tokens, survey
from ebc_cluster.kubernetes.api import Api
from ebc_cluster.kubernetes.survey import Survey
from ebc_cluster.operations import plan
from ebc_cluster.pki import leaves, shared
from ebc_cluster.reconcile import Request, exclusively, reconcile, report_in
from ebc_cluster.storage import mounts
from ebc_cluster.sync import restart_lock, servers
from ebc_cluster.sync.election import Election
from ebc_cluster.sync.record import SyncState
from ebc_cluster.sync.records import Records
from ebc_cluster.sync.restart_lock import RestartLock
from ebc_cluster.sync.servers import Servers
from ebc_core import state
from ebc_core.runtime import erase, files, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import suggestion


def adopt(force: bool, dry_run: bool) -> None:
    member = plan.load(dry_run)
    if (mark := phases.read(member)).phase in phases.AT_WORK:
        raise Failure(f"this server's own {mark.phase} has not ended; see `ebc-cluster status`")
    for group in shared.groups(member.profile):
        if group.spec and (problem := shared.on_disk(member, group).problem):
            raise Failure(
                f"there is no cluster to adopt in {member.path('')}: {problem}. Run this on one of "
                "its servers; a cluster with other CAs than kubeadm's needs a profile of its own"
            )
    is_removed = SyncState.load().is_removed(Records(member).read_pki())
    guards.refuse(founding.against_adopting(member, is_removed), force)
    plan.step(member, "share this server's CAs and keys through the datastore")
    reconcile(member, Request(dry_run, needs_datastore=True, share_only=True))
    if plan.step(member, "mark the cluster as ready, so that new servers join it"):
        attempt = mark.attempt if mark.phase == "finished" else os.urandom(16).hex()
        phases.mark_adopted(attempt)
        Election(member, attempt).adopt()
        failures.clear("bootstrap")
        report_in(member)
    if control_plane.is_kubeadm(member) and plan.step(member, "create the join token"):
        try:
            join_tokens.create(Api.as_administrator(member), member)
        except Failure as failure:
            log.warn(
                f"no server can join yet, since the join token was not created: {failure}. Run "
                "this again, or `kubeadm token create --ttl=0 $(ebc-cluster token --join)`"
            )
    _warn_of_changes(member.fresh())


def _warn_of_changes(member: Member) -> None:
    """Settings that do not describe the cluster show here, while they can still be corrected."""
    try:
        steps = reconcile(member, Request(dry_run=True))["steps"]
    except Failure as failure:
        return log.warn(f"the next reconcile will fail: {failure}")
    for step in steps:
        if step["action"] != "push":
            log.warn(f"the next reconcile will {step['action']} {step['file']}: {step['reason']}")
    return None


def forget(force: bool, dry_run: bool) -> None:
    """Clear the mark that the cluster is ready. Its servers go first, or they would put it back."""
    member = plan.load(dry_run)
    records, election = Records(member), Election(member, "")
    records.refuse_another_cluster(record := records.read_pki())
    if not election.look().founder:
        return log.info("nothing to do: it is not marked ready")
    listed = servers.known(records, record)
    guards.refuse(founding.against_forgetting(member, listed), force)
    with exclusively(dry_run):
        _unregister(member, records, listed, [n for n, each in listed.items() if each.has_joined])
    if plan.step(member, "clear the mark that the cluster is ready, so that a new server inits"):
        election.forget()
    return None


def _evict(member: Member, listed: Servers, name: str, found: Survey) -> None:
    has_command = kubeadm.own_command(member.settings.remove_command) is not None
    if not (has_command or found.knows_etcd):
        log.warn(f"remove-command is not set, so remove {name}'s etcd member and Node yourself")
    action = f"run remove-command for {name}" if has_command else f"delete {name}'s Node and member"
    is_reachable = found.knows_etcd or any(seat.is_ready for seat in found.seats.values())
    if (has_command or is_reachable) and plan.step(member, action):
        eviction.evict(member, listed, name, found)


def _unregister(member: Member, records: Records, listed: Servers, names: list[str]) -> None:
    if names and plan.step(member, f"take {', '.join(names)} off the list of servers"):
        servers.retire(records, listed, names)
        for name in names:
            RestartLock(records, name).release()


def remove(name: str, force: bool, dry_run: bool) -> None:
    """Take another server out of Kubernetes, and then out of the datastore.

    In that order, a run that fails or is killed can be repeated.
    """
    member, name = plan.load(dry_run), name.lower()
    refuse_if_left()
    if name == member.name:
        raise Failure(f"{name} is this server; retire it with `ebc-cluster leave`")
    records = Records(member)
    listed, roll = servers.known(records, records.require_pki()), restart_lock.read(records)
    found = survey.take(member, listed)
    if name in found.seats:
        guards.refuse(quorum.against_removing(found, name), force)
    elif name not in (*roll.failed, roll.holder):
        hint = suggestion(name, found.seats, "names")
        guards.refuse([f"no server {name} has registered; {hint}"], force)
    with guards.unless_forced(force):
        _evict(member, listed, name, found)
    with exclusively(dry_run):
        _unregister(member, records, listed, [name])


def _step_out(member: Member, force: bool) -> None:
    """Take this server out of the cluster, while no other restarts."""
    synced, timeout = SyncState.load(), member.settings.bootstrap.claim_timeout
    listed, records, is_removed = servers.remembered(synced), None, synced.is_removed(None)
    with guards.unless_forced(force):
        record = (opened := Records(member)).require_pki(may_be_removed=True)
        listed, is_removed = servers.known(opened, record), synced.is_removed(record)
        records = opened
        guards.refuse(keys.against_erasing(member, record), force)
    try:
        servers.refuse_taken_name(member, listed, synced)
    except servers.NameTaken as taken:  # All that goes by this name is the other machine's.
        return guards.refuse([] if is_removed else [str(taken)], force)
    with ExitStack() as stack:
        if records and not (member.read_only or is_removed):
            with guards.unless_forced(force):
                (lock := RestartLock(records, member.name)).take(timeout, force)
                stack.callback(lock.give_back)
                stack.enter_context(lock.renewing(timeout))
        found = survey.take(member, listed)
        if is_removed and not found.seats[member.name].member:
            return None
        is_last = quorum.is_last(member, found)
        guards.refuse(quorum.against_leaving(member, found), force)
        if not is_last:
            with guards.unless_forced(force):
                _evict(member, listed, member.name, found)
        if records:
            _unregister(member, records, listed, [member.name])
            if is_last and plan.step(member, "clear the mark that the cluster is ready"):
                Election(member, "").forget()
    return None


def leave(force: bool, dry_run: bool) -> None:
    """Take this server out of the cluster, and erase its keys.

    The marker is written before anything is erased, and a second run finishes the job.
    """
    member = plan.load(dry_run)
    mounts.require(member.settings.state)
    if phases.is_at_work(member):
        raise Failure("an init or a join is running; leave once it has ended")
    no_restart = nullcontext() if dry_run else files.lock(node.path(state.CLUSTER_RESTARTING))
    with no_restart, exclusively(dry_run):
        if not state.exists(state.CLUSTER_LEFT):
            _step_out(member, force)
            if plan.step(member, "mark this server as having left"):
                state.mark(state.CLUSTER_LEFT)
        cleanup = kubeadm.cleanup_command(member)
        if cleanup and plan.step(member, "run cleanup-command"):
            try:
                commands.run(member, "cleanup", cleanup)
            except Failure as failure:
                log.warn(str(failure))
        _erase_keys(member)
    if not dry_run:
        phases.reset(member)
        failures.clear_all()
        log.info(
            "this server has left. It still has the token, which opens the CAs in the datastore"
        )


def _erase_keys(member: Member) -> None:
    names = [member.path(path) for group in shared.groups(member.profile) for path in group.paths]
    names += [path for each in leaves.declared(member) for path in leaves.paths(member, *each)]
    for name in (*names, state.CLUSTER_RESTORE, state.CLUSTER_SYNC):
        if os.path.lexists(link := node.path(name, follow=False)) and plan.step(
            member, f"erase {name}"
        ):
            files.remove(os.path.realpath(node.path(name)))  # We wrote through a link, too.
            files.remove(link)
    if state.exists(state.CLUSTER_BACKUPS) and plan.step(member, f"erase {state.CLUSTER_BACKUPS}"):
        with files.opened_directory(node.path(state.CLUSTER_DIRECTORY)) as parent:
            erase.remove(parent, os.path.basename(state.CLUSTER_BACKUPS))
