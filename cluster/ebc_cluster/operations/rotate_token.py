"""`rotate-token`. One write makes the change; a second run, or any `reconcile`, finishes it."""

import msgspec

from ebc_cluster.datastore.envelope import WrongToken
from ebc_cluster.host import tokens
from ebc_cluster.host.member import Member, refuse_if_left
from ebc_cluster.kubernetes import control_plane, join_tokens
from ebc_cluster.operations import plan
from ebc_cluster.reconcile import exclusively
from ebc_cluster.sync import servers
from ebc_cluster.sync.record import Record, SyncState, TokenChange, pass_on_retirements
from ebc_cluster.sync.records import OTHER_KEYS, Records
from ebc_core.runtime import log
from ebc_core.runtime.errors import BadUsage, Failure


def run(new_token_file: str, old_token_file: str | None, dry_run: bool) -> None:
    member = plan.load(dry_run)
    refuse_if_left()
    if new_token_file == old_token_file == "-":
        raise BadUsage("only one of the two tokens can come from stdin")
    old = member.with_token(tokens.read(old_token_file)) if old_token_file else member
    new = member.with_token(tokens.read(new_token_file))
    if new.token == tokens.EXAMPLE:
        raise BadUsage("the new token is the example's; make one with `ebc-cluster token`")
    records = Records(new)
    while (record := _if_it_opens(records)) is None:
        _switch(old, records)
        if dry_run:
            return
    records.refuse_another_cluster(record)
    with exclusively(dry_run):
        records.remember(record)
    change = record.token_change
    if old.token == new.token and not (change and (change.old_token or change.old_join_ids)):
        raise Failure("the new token is the cluster's token already, so nothing was changed")
    if change and change.old_token and plan.step(member, "encrypt the other records anew"):
        records.finish_encrypting(record)
    if old.token != new.token:
        Records(old).remember_refusal()
    where = member.token_place
    log.warn(
        f"the records are under the new token; put it in {where} on every server, this one too"
    )
    if change and change.old_join_ids and plan.step(member, "replace the join token"):
        _replace_join_token(new, records, change.old_join_ids)


def _if_it_opens(records: Records) -> Record | None:
    try:
        return records.pki.read()
    except WrongToken:
        return None


def _switch(old: Member, new_records: Records) -> None:
    """Encrypt `pki` under the new token, unless another server has just written it."""
    records = Records(old)
    record = records.require_pki()
    for key in OTHER_KEYS:  # One that cannot be read must stop us now, and not half way.
        records.value(key, msgspec.Raw).read()
    plan.show_servers(servers.read(records))
    has_join_token = control_plane.is_kubeadm(old)
    action = (
        "encrypt the records under the new token" + ", and replace the join token" * has_join_token
    )
    if not plan.step(old, action):
        return
    records.finish_encrypting(record)  # An earlier change, whose old token we are about to drop.
    record = records.require_pki()
    old_ids = record.token_change.old_join_ids if record.token_change else []
    record.token_change = TokenChange(
        old.token, old_ids + [join_tokens.token_id(old.token)] * has_join_token
    )
    pass_on_retirements(SyncState.load(), record)
    record.retired_tokens = [*record.retired_tokens, old.token]
    record.generation += 1
    new_records.pki.raw = records.pki.raw
    new_records.pki.swap(record)


def _replace_join_token(member: Member, records: Records, old_ids: list[str]) -> None:
    try:
        control_plane.replace_join_token(member, records, old_ids)
    except Failure as failure:
        problem = (
            f"the old join token may still work: {failure}. Run this command again; any server "
            "with the new token also tries at each reconcile"
        )
        if control_plane.has_api_server():
            raise Failure(problem) from None
        log.warn(problem)
    log.info("new workers need the join token that `ebc-cluster token --join` prints from now on")
