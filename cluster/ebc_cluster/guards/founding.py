"""Against a second cluster: new CAs, an init, a refill of the datastore, `forget` and `adopt`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from cryptography import x509

from ebc_cluster.host import endpoint, existing, phases
from ebc_cluster.host.member import API_PORT, Member, host_port
from ebc_cluster.kubernetes import control_plane
from ebc_cluster.pki import disk, pem
from ebc_cluster.sync.decide import Force
from ebc_cluster.sync.merge import Merged
from ebc_cluster.sync.record import Record, Rekey, SyncState
from ebc_cluster.sync.servers import Servers
from ebc_core import state
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure

# What the endpoint shows: nothing, a certificate from these CAs, one from a CA of the same name
# with another key, or anything else.
Answer = Literal["silent", "ours", "other keys", "unknown"]


def ask_endpoint(member: Member, record: Record | None = None) -> Answer:
    """Compare the endpoint's certificate with a record's CAs, or else with those on disk."""
    is_kubernetes = isinstance(member.settings.profile, str)
    if not (member.settings.endpoint or (node.is_live() and is_kubernetes)):
        return "silent"
    if (shown := endpoint.greeting(*_place(member))) is None:
        return "silent"
    try:
        certificate = x509.load_der_x509_certificate(shown)
        namesakes = [ca for ca in _authorities(member, record) if ca.subject == certificate.issuer]
    except ValueError:
        return "unknown"
    if any(pem.is_signed_by(certificate, ca) for ca in namesakes):
        return "ours"
    return "other keys" if namesakes else "unknown"


def _place(member: Member) -> tuple[str, int]:
    """Return the endpoint. The default is this node, and no address need be waited for."""
    return member.endpoint if member.settings.endpoint else ("127.0.0.1", API_PORT)


def _name(member: Member) -> str:
    return f"the endpoint {host_port(*_place(member))}"


def _authorities(member: Member, record: Record | None) -> Iterator[x509.Certificate]:
    """Yield the CAs, with those that a rekey has replaced: a server may be behind."""
    rekeys: dict[str, Rekey] = (record or SyncState.load()).rekeys
    for name in member.profile.cas:
        bundles = list(rekeys[name].old_keys.values()) if name in rekeys else []
        if record is None:
            bundles.append(disk.content(member.path(f"{name}.crt")) or b"")
        elif name in record.entries and (file := record.entries[name].files.get(f"{name}.crt")):
            bundles.append(file.content)
        for bundle in bundles:
            with suppress(pem.Unusable):
                yield from pem.certificates(bundle)


def against_other_keys(member: Member, record: Record | None = None) -> Iterator[str]:
    """Object to CAs, in a record or on disk, that are not those of the running cluster."""
    if ask_endpoint(member, record) == "other keys":
        whose = "these CAs" if record else "this server's CAs"
        yield f"{_name(member)} runs with other keys than {whose}, which may be out of date"


def against_filling(
    member: Member, merged: Merged, memory: SyncState, datastore: str, is_in_cluster: bool
) -> Iterator[str]:
    """Object to the first write to a datastore that holds no cluster."""
    if memory.datastore not in ("", datastore):
        yield (
            f"the datastore {datastore} is empty, and this server's was {memory.datastore}; "
            "correct cluster.datastore, or move the records with `ebc-cluster export` and `import`"
        )
        return
    makes_keys = any(verdict.action == "create" for verdict in merged.verdicts.values())
    answer = ask_endpoint(member)
    is_its_own = answer == "ours" and is_in_cluster
    if answer == "other keys" or (makes_keys and answer != "silent" and not is_its_own):
        yield (
            f"the datastore {datastore} is empty, but {_name(member)} answers, and this server "
            "does not have that cluster's keys; correct cluster.datastore, or run `ebc-cluster "
            "reconcile` on one of the cluster's servers"
        )


def winning_side(member: Member, record: Record, listed: Servers) -> Force:
    """Let the endpoint decide between this server's CAs and another set in its own datastore.

    A new server makes such a set if it finds the datastore empty while the cluster is down. Only
    CAs that no server runs with are given up.
    """
    if not existing.is_in_cluster(member):
        return "pull" if ask_endpoint(member, record) == "ours" else None
    others = [each for name, each in listed.items() if name != member.name]
    is_unused = others and not any(each.has_joined for each in others)
    return "push" if is_unused and ask_endpoint(member) == "ours" else None


def against_init(member: Member) -> Iterator[str]:
    if ask_endpoint(member) != "silent":
        yield (
            f"{_name(member)} answers, so a cluster runs that the datastore does not know; run "
            "`ebc-cluster reconcile` or `adopt` on one of its servers"
        )


def against_forgetting(member: Member, listed: Servers) -> Iterator[str]:
    if state.exists(state.CLUSTER_LEFT):
        yield "this server has left the cluster"
    if ask_endpoint(member) != "silent":
        yield f"{_name(member)} answers, so the cluster still runs"
    if joined := sorted(name for name, each in listed.items() if each.has_joined):
        yield f"the cluster still has the servers {', '.join(joined)}"


def against_adopting(member: Member, is_removed: bool) -> Iterator[str]:
    if is_removed:
        yield "this server was removed from its cluster"
    if not existing.signs(member) and phases.read(member).phase != "finished":
        yield "this server shows no sign of a cluster, so there is none to adopt"
    yield from against_other_keys(member)
    try:
        if own := control_plane.local_endpoint(member):
            control_plane.require_ready(member, own)
    except Failure as failure:
        yield f"this server's cluster does not work: {failure}"
