"""The three stages of a rekey, as changes to the record. Nothing here reads or writes anything."""

from collections.abc import Callable

from msgspec import structs

from ebc_cluster.pki import chain, issue, pem
from ebc_cluster.pki.shared import Group
from ebc_cluster.sync.merge import examined, stored_copy
from ebc_cluster.sync.record import File, Record, Rekey, Stage
from ebc_core.runtime.errors import Failure
from ebc_core.sections.profile import Authority

_BEFORE: dict[Stage, Stage] = {"trust": "drop", "sign": "trust", "drop": "sign"}
_NEXT = {before: stage for stage, before in _BEFORE.items()}


def next_stage(record: Record, group: Group) -> Stage:
    """A rekey whose new key someone has taken out of the files has to begin again."""
    rekey, copy = record.rekeys.get(group.name), stored_copy(record, group)
    if rekey is None:
        return "trust"
    if rekey.stage == "trust":
        is_intact = rekey.new_key_id in _public_parts(copy.files[group.paths[1]])
    else:
        is_intact = rekey.new_key_id == copy.key
    return _NEXT[rekey.stage] if is_intact else "trust"


def is_due(record: Record, group: Group, stage: Stage, now: float) -> bool:
    """False if this stage is the one last made. Raises if it cannot be made now."""
    name, copy = group.name, stored_copy(record, group)
    if copy.is_external:
        raise Failure(f"{name} is an external CA, with no key here; its owner must replace it")
    if isinstance(group.spec, Authority):
        if not chain.is_self_signed(pem.certificate(copy.files[group.paths[1]])):
            raise Failure(f"{name} was signed by another CA, which must sign its successor too")
        if now < copy.validity[0]:
            raise Failure(f"the clock reads earlier than {name}'s start; set it first")
    if (expected := next_stage(record, group)) == stage:
        return True
    if name in record.rekeys and record.rekeys[name].stage == stage == _BEFORE[expected]:
        return False
    raise Failure(f"the next stage for {name} is `--stage {expected}`")


def advance(record: Record, group: Group, stage: Stage, step: int, now: float) -> None:
    """Change the record in place."""
    entry, last = record.entries[group.name], record.rekeys.get(group.name)
    old = examined(group, entry.files)
    key, public = (old.files[path] for path in group.paths)
    if stage == "trust":
        rekey, added = _begin(group, public, old.key, last, now)
        public = public.rstrip() + b"\n" + added
    else:
        assert last
        rekey = structs.replace(last, stage=stage, new_key=b"")
        if stage == "sign":
            key, first = last.new_key, _public_parts(public)[last.new_key_id]
            public = first + _without(public, last.new_key_id.__eq__)
        else:
            public = _without(public, last.old_keys.__contains__)
    files = {
        path: entry.files[path] if data == old.files[path] else File(data, int(now * 1e9))
        for path, data in zip(group.paths, (key, public), strict=True)
    }
    new = examined(group, files)
    if new.problem:
        raise Failure(f"after this stage {new.problem}, so nothing was changed")
    record.entries[group.name] = entry.replaced(files, entry.revision + 1, old.digest, new.digest)
    record.rekeys[group.name] = structs.replace(rekey, step=step)


def _begin(
    group: Group, public: bytes, key_id: str, last: Rekey | None, now: float
) -> tuple[Rekey, bytes]:
    """A new key, and the certificate or public key that everyone is to trust."""
    assert group.spec
    key = issue.new_key(group.spec.algorithm)
    added = pem.dump_public(key)
    if isinstance(group.spec, Authority):
        name, validity = pem.certificate(public).subject, issue.span(now, group.spec.days)
        added = pem.dump_certificate(issue.authority(name, key, validity))
    old_keys = (last.old_keys if last else {}) | {key_id: _public_parts(public)[key_id]}
    return Rekey("trust", 0, pem.key_id(key.public_key()), old_keys, pem.dump_private(key)), added


def _key_id(block: bytes) -> str:
    if block.startswith(b"-----BEGIN CERTIFICATE-----"):
        return pem.key_id(pem.certificate(block).public_key())
    return pem.public_key_ids(block)[0] if b"PUBLIC KEY-----" in block else ""


def _public_parts(data: bytes) -> dict[str, bytes]:
    """The first certificate or public key for each key id in a file."""
    blocks = [block[0] for block in pem.BLOCK.finditer(data)]
    return {_key_id(block): block + b"\n" for block in reversed(blocks)}


def _without(data: bytes, is_unwanted: Callable[[str], bool]) -> bytes:
    """Other CAs, other keys and comments in the file stay."""
    for block in reversed(list(pem.BLOCK.finditer(data))):
        if is_unwanted(_key_id(block[0])):
            data = data[: block.start()] + data[block.end() :].lstrip(b"\r\n")
    return data
