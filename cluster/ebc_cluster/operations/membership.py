"""`adopt`, `leave` and `remove`: which servers belong to the cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ebc_cluster import commands
from ebc_cluster.host import phases
from ebc_cluster.host.member import Member, refuse_if_left
from ebc_cluster.kubernetes import control_plane, join_tokens
from ebc_cluster.kubernetes.api import Api
from ebc_cluster.operations import plan
from ebc_cluster.pki import leaves, shared
from ebc_cluster.reconcile import Request, exclusively, reconcile
from ebc_cluster.storage import mounts
from ebc_cluster.sync import restart_lock, servers
from ebc_cluster.sync.election import Election
from ebc_cluster.sync.merge import stored_copy
from ebc_cluster.sync.record import Record
from ebc_cluster.sync.records import Records
from ebc_cluster.sync.restart_lock import RestartLock
from ebc_core import state
from ebc_core.runtime import erase, files, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import suggestion


def adopt(dry_run: bool) -> None:
    member = plan.load(dry_run)
    if (mark := phases.read(member)).phase in phases.AT_WORK:
        raise Failure(f"this server's own {mark.phase} has not ended; see `ebc-cluster status`")
    for group in shared.groups(member.profile):
        if group.spec and (problem := shared.on_disk(member, group).problem):
            raise Failure(
                f"there is no cluster to adopt in {member.path('')}: {problem}. Run this on one of "
                "its servers; a cluster with other CAs than kubeadm's needs a profile of its own"
            )
    plan.step(member, "share this server's CAs and keys through the datastore")
    reconcile(member, Request(dry_run, needs_datastore=True, share_only=True))
    if plan.step(member, "mark the cluster as ready, so that new servers join it"):
        attempt = mark.attempt if mark.phase == "finished" else os.urandom(16).hex()
        phases.mark_adopted(attempt)
        Election(member, attempt).adopt()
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


@contextmanager
def _unless_forced(force: bool) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        if not force:
            raise Failure(f"{failure}. With --force, this is only a warning") from None
        log.warn(str(failure))


def _run_hook(member: Member, name: str, address: str) -> None:
    if not (command := member.settings.remove_command):
        log.warn(f"remove-command is not set, so remove {name}'s etcd member and Node yourself")
    elif plan.step(member, f"run remove-command for {name}"):
        words = [word.replace("{removed-address}", address) for word in command]
        commands.run(member, "remove", [word.replace("{removed-name}", name) for word in words])


def _unregister(member: Member, records: Records, name: str) -> None:
    if plan.step(member, f"take {name} off the list of servers"):
        RestartLock(records, name).release()
        servers.unregister(records, name)


def remove(name: str, force: bool, dry_run: bool) -> None:
    """The hook comes first, so that a run that fails or is killed can be repeated."""
    member, name = plan.load(dry_run), name.lower()
    refuse_if_left()
    if name == member.name:
        raise Failure(f"{name} is this server; retire it with `ebc-cluster leave`")
    (records := Records(member)).require_pki()
    known, roll = servers.read(records), restart_lock.read(records)
    with _unless_forced(force):
        if name not in (*known, *roll.failed, roll.holder):
            raise Failure(f"no server {name} has registered; {suggestion(name, known, 'names')}")
    with _unless_forced(force):
        _run_hook(member, name, known[name].address if name in known else "")
    _unregister(member, records, name)


def leave(force: bool, dry_run: bool) -> None:
    """The marker is written before anything is erased, and a second run finishes the job."""
    member = plan.load(dry_run)
    mounts.require(member.settings.state)
    if phases.is_at_work(member):
        raise Failure("an init or a join is running; leave once it has ended")
    with exclusively(dry_run):
        if not state.exists(state.CLUSTER_LEFT):
            with _unless_forced(force):
                _check_keys_are_shared(member)
            with _unless_forced(force):
                _run_hook(member, member.name, member.last_address or "")
            with _unless_forced(force):
                (records := Records(member)).require_pki()
                _unregister(member, records, member.name)
            if plan.step(member, "mark this server as having left"):
                state.mark(state.CLUSTER_LEFT)
        cleanup = member.settings.bootstrap.cleanup_command
        if cleanup and plan.step(member, "run cleanup-command"):
            try:
                commands.run(member, "cleanup", cleanup)
            except Failure as failure:
                log.warn(str(failure))
        _erase_keys(member)
    if not dry_run:
        phases.reset(member)
        log.info(
            "this server has left. It still has the token, which opens the CAs in the datastore"
        )


def _check_keys_are_shared(member: Member) -> None:
    record = Records(member).require_pki()
    for group in shared.groups(member.profile):
        if _is_only_copy(shared.on_disk(member, group), record, group):
            raise Failure(
                f"the datastore does not have this server's {group.paths[0]}, which would be lost; "
                "run `ebc-cluster reconcile` first"
            )


def _is_only_copy(own: shared.Copy, record: Record, group: shared.Group) -> bool:
    """A sound key counts even if its certificate is damaged."""
    stored, entry = stored_copy(record, group), record.entries.get(group.name)
    if group.spec is None:
        return not own.problem and not (entry and own.digest in (stored.digest, *entry.retired))
    if not own.key or own.is_external or record.is_old_key(group.name, own.key):
        return False
    return bool(stored.problem) or stored.is_external or own.key != stored.key


def _erase_keys(member: Member) -> None:
    names = [member.path(path) for group in shared.groups(member.profile) for path in group.paths]
    names += [path for each in leaves.declared(member) for path in leaves.paths(member, *each)]
    for name in (*names, state.CLUSTER_SYNC):
        if os.path.lexists(link := node.path(name, follow=False)) and plan.step(
            member, f"erase {name}"
        ):
            files.remove(os.path.realpath(node.path(name)))  # We wrote through a link, too.
            files.remove(link)
    if state.exists(state.CLUSTER_BACKUPS) and plan.step(member, f"erase {state.CLUSTER_BACKUPS}"):
        with files.opened_directory(node.path(state.CLUSTER_DIRECTORY)) as parent:
            erase.remove(parent, os.path.basename(state.CLUSTER_BACKUPS))
