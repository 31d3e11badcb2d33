"""`certs rekey`: one stage, in one write to the datastore. Each node then follows by itself."""

import time
from collections.abc import Sequence
from contextlib import suppress

from ebc_cluster import datastore, guards
from ebc_cluster.guards import keys
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import cluster_info, control_plane
from ebc_cluster.kubernetes.api import Api
from ebc_cluster.operations import plan
from ebc_cluster.pki import shared
from ebc_cluster.pki.shared import Group
from ebc_cluster.reconcile import Request, reconcile
from ebc_cluster.sync import servers, stages
from ebc_cluster.sync.record import Record, Stage
from ebc_cluster.sync.records import Records
from ebc_core.runtime import log
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_core.settings.tree import suggestion

_ACTIONS = {
    "trust": "make a new key for {}, and trust it beside the old one",
    "sign": "sign with the new key of {}",
    "drop": "stop trusting the old key of {}",
}


def run(names: Sequence[str], stage: Stage, force: bool, dry_run: bool) -> None:
    member = plan.load(dry_run)
    groups, records = _groups(member, names), Records(member)
    records.require_pki()
    if member.settings.profile == "k3s" and datastore.call(records.store, records.store.k3s_rows):
        raise Failure("k3s's own record rules these files; use `k3s certificate`")
    catch_up = Request(dry_run, spare_yellow=True, needs_datastore=True)
    reconcile(member, catch_up)
    plan.show_servers(servers.read(records))
    while due := _due(record := records.require_pki(), groups, stage):
        listed, due_names = servers.known(records, record), [each.name for each in due]
        guards.refuse(keys.against_stage(member, record, listed, due_names, stage), force)
        if not plan.step(member, _ACTIONS[stage].format(", ".join(due_names))):
            return
        step = _last_step(member, records, record) + 1
        for group in due:
            stages.advance(record, group, stage, step, time.time())
        record.generation += 1
        if records.pki.swap(record):
            reconcile(member, catch_up)
            break
    else:
        log.info(f"the stage {stage} has been made already")
    known, record = servers.read(records), records.require_pki()
    if waiting := servers.behind(known, max(record.rekeys[each.name].step for each in groups)):
        log.info(f"behind: {', '.join(waiting)}")
    log.info(
        "each node follows at its watcher's next check, or at once with `ebc-cluster reconcile` "
        "and `ebc-cluster restart`"
    )


def _groups(member: Member, names: Sequence[str]) -> list[Group]:
    known = {group.name: group for group in shared.groups(member.profile) if group.spec}
    chosen = {}
    for given in names:
        name = given if given in known else given.removesuffix(".crt").removesuffix(".key")
        if name not in known:
            raise BadUsage(f"there is no CA or key {name}; {suggestion(name, known, 'names')}")
        if len(known[name].paths) < 2:
            raise Failure(
                f"{name} has no file of public keys, which could hold the old and the new"
            )
        chosen[name] = known[name]
    return list(chosen.values())


def _due(record: Record, groups: Sequence[Group], stage: Stage) -> list[Group]:
    if missing := [group.name for group in groups if group.name not in record.entries]:
        raise Failure(f"the datastore does not have {missing[0]}; run `ebc-cluster reconcile`")
    return [group for group in groups if stages.is_due(record, group, stage, time.time())]


def _last_step(member: Member, records: Records, record: Record) -> int:
    """Return the highest step of a rekey that the record or any node has reached.

    After a return to older keys, nodes may still report steps that the record has lost. If such a
    number were used again, they would seem to have taken up the new stage already.
    """
    steps = [record.step, *(each.step_written for each in servers.read(records).values())]
    if control_plane.is_kubeadm(member) and control_plane.has_api_server():
        with suppress(Failure):  # A new key must not have to wait for the API.
            steps.append(cluster_info.read(Api.as_administrator(member)).step)
    return max(steps)
