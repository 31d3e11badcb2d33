"""Against lost or outdated keys: a stage of a rekey, `import`, `kubeconfig` and `leave`."""

import time
from collections.abc import Iterator, Sequence

from ebc_cluster.guards import founding
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import cluster_info, control_plane, survey
from ebc_cluster.kubernetes.api import Api
from ebc_cluster.pki import shared
from ebc_cluster.sync import servers
from ebc_cluster.sync.merge import is_another_cluster, stored_copy
from ebc_cluster.sync.record import Record, Stage, SyncState
from ebc_cluster.sync.servers import Servers
from ebc_core.runtime.errors import Failure

_SERVICE_ACCOUNT_KEYS = ("sa", "tls/service")
_POD_TOKEN_SECONDS = 3600


def against_stage(
    member: Member, record: Record, listed: Servers, names: Sequence[str], stage: Stage
) -> Iterator[str]:
    steps: dict[tuple[int, Stage], list[str]] = {}
    for name, rekey in record.rekeys.items():
        if name in names:
            steps.setdefault((rekey.step, rekey.stage), []).append(name)
    for (step, last), together in steps.items():
        if behind := servers.behind(listed, step):
            yield (
                f"the stage {last} of {', '.join(together)} has not reached {', '.join(behind)}, "
                "so nothing was changed; wait for them, or forget a dead server with "
                "`ebc-cluster remove NAME`"
            )
        elif stage == "drop":
            for name in set(together).intersection(_SERVICE_ACCOUNT_KEYS):
                yield from _against_ending_pods_tokens(record, listed, name)
    has_api = control_plane.has_api_server()
    if control_plane.is_kubeadm(member) and (has_api or member.settings.endpoint):
        try:
            yield from _against_unlisted_nodes(member, record, listed, "ca" in names)
        except Failure as failure:
            if has_api and stage != "trust":  # A new key harms no one, and must not wait for it.
                yield f"the Nodes cannot be checked: {failure}"


def _against_ending_pods_tokens(record: Record, listed: Servers, name: str) -> Iterator[str]:
    """Object for an hour from when the last server stopped signing with the old key."""
    signed = record.entries[name].files[f"{name}.key"].timestamp / 1e9
    since = max([signed, *(each.restarted for each in listed.values())])
    if (left := since + _POD_TOKEN_SECONDS - time.time()) > 0:
        yield (
            f"pods may still hold tokens from the old key of {name}; kubelet renews them within "
            f"{int(left // 60) + 1} more minutes"
        )


def _against_unlisted_nodes(
    member: Member, record: Record, listed: Servers, has_workers_follow: bool
) -> Iterator[str]:
    api = Api.as_administrator(member)
    running = {*cluster_info.control_plane_nodes(api), *survey.take(member, listed).seats}
    if unlisted := sorted(running - {*listed, member.name}):
        yield (
            f"the control plane also has {', '.join(unlisted)}, which would not follow; run "
            "`ebc-cluster adopt` there, after an upgrade if it has release 0.1.0"
        )
    rekey = record.rekeys.get("ca") if has_workers_follow else None
    if rekey and (workers := cluster_info.nodes_behind(api, rekey.step, running)):
        behind = ", ".join(f"{name} (a worker)" for name in workers)
        yield f"the stage {rekey.stage} of ca has not reached {behind}"


def against_import(member: Member, imported: Record) -> Iterator[str]:
    """Object to a backup whose keys are not those that this server or the endpoint knows."""
    memory, groups = SyncState.load(), shared.groups(member.profile)
    if is_another_cluster(imported, memory, groups):
        yield (
            "this backup is of another cluster than the one whose CAs this server has, which "
            "`ebc-cluster reconcile --pull` would then give up"
        )
    elif any(
        name not in imported.rekeys or imported.rekeys[name].step < rekey.step
        for name, rekey in memory.rekeys.items()
    ):
        yield "this backup is from before a rekey, so a new server would take a retired key"
    else:
        yield from founding.against_other_keys(member, imported)


def against_overwriting(found: Record, imported: Record, datastore: str) -> Iterator[str]:
    if found.cluster != imported.cluster:
        yield f"the datastore {datastore} holds another cluster's records"
    elif _has_later_keys(found, imported):
        yield f"the datastore {datastore} has later records of this cluster"


def _has_later_keys(found: Record, imported: Record) -> bool:
    """Tell whether the datastore's record may have newer keys than the imported one.

    Generations alone cannot tell: while a cluster moves, each datastore counts its own.
    """
    if (_contents(found), found.rekeys) == (_contents(imported), imported.rekeys):
        return False
    return found.generation >= imported.generation or any(
        name not in imported.entries or entry.revision > imported.entries[name].revision
        for name, entry in found.entries.items()
    )


def _contents(record: Record) -> dict[str, bytes]:
    """Return each file's content by its path, without the history that a refill changes."""
    entries = record.entries.values()
    return {path: file.content for entry in entries for path, file in entry.files.items()}


def against_issuing(member: Member, record: Record | None) -> Iterator[str]:
    """Object to a login from CAs that are out of date. `record` is None if it cannot be read."""
    if record is None:
        yield from founding.against_other_keys(member)
    elif any(unlike_the_record(member, record)) or SyncState.load().step_written < record.step:
        yield "this server's CAs are behind the datastore's; run `ebc-cluster reconcile`"


def unlike_the_record(member: Member, record: Record) -> Iterator[str]:
    """Yield a sentence for each of this server's keys that the cluster does not trust."""
    for group in shared.groups(member.profile):
        own, stored = shared.on_disk(member, group), stored_copy(record, group)
        if own.problem or stored.problem:
            continue
        is_still_trusted = (
            record.is_old_key(group.name, own.key) and record.rekeys[group.name].stage != "drop"
        )
        if own.is_external and not stored.is_external:  # A CA without its key looks external.
            yield f"{group.paths[0]} is missing"
        elif own.key != stored.key and not is_still_trusted:
            yield f"{group.name} has another key than in the datastore; run `ebc-cluster reconcile`"


def against_erasing(member: Member, record: Record) -> Iterator[str]:
    for group in shared.groups(member.profile):
        if _is_only_copy(shared.on_disk(member, group), record, group):
            yield (
                f"the datastore does not have this server's {group.paths[0]}, which would be lost; "
                "run `ebc-cluster reconcile` first"
            )


def _is_only_copy(own: shared.Copy, record: Record, group: shared.Group) -> bool:
    """Tell whether this server has a key or a shared file that the datastore lacks.

    A sound key counts even if its certificate is damaged.
    """
    stored, entry = stored_copy(record, group), record.entries.get(group.name)
    if group.spec is None:
        return not own.problem and not (entry and own.digest in (stored.digest, *entry.retired))
    if not own.key or own.is_external or record.is_old_key(group.name, own.key):
        return False
    return bool(stored.problem) or stored.is_external or own.key != stored.key
