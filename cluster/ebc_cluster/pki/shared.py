"""The files that all servers share, in groups that move together."""

import hashlib
import json
from collections.abc import Mapping
from typing import NamedTuple

from cryptography import x509

from ebc_cluster.host.member import Member
from ebc_cluster.pki import chain, disk, issue, pem
from ebc_core.sections.profile import Authority, Profile, SharedKey


class Group(NamedTuple):
    """A CA with its key, a key with its public half, or one plain file."""

    name: str
    spec: Authority | SharedKey | None

    @property
    def paths(self) -> tuple[str, ...]:
        """Below pki-dir. The key comes first."""
        if isinstance(self.spec, Authority):
            return f"{self.name}.key", f"{self.name}.crt"
        if self.spec is None:
            return (self.name,)
        return (f"{self.name}.key", f"{self.name}.pub")[: 1 + self.spec.public]


class Copy(NamedTuple):
    """One side's files for a group, examined."""

    files: Mapping[str, bytes]
    timestamp: int  # The newest file's, in nanoseconds.
    problem: str | None = None
    key: str = ""
    validity: tuple[int, int] = (0, 0)
    is_external: bool = False  # A CA's certificate with no key beside it.

    @property
    def digest(self) -> str:
        each = (hashlib.sha256(self.files[path]).digest() for path in sorted(self.files))
        return hashlib.sha256(b"".join(each)).hexdigest()


def groups(profile: Profile) -> list[Group]:
    specs = {**profile.cas, **profile.keys, **dict.fromkeys(profile.files)}
    return [Group(name, spec) for name, spec in specs.items()]


def examine(group: Group, files: Mapping[str, bytes], timestamp: int, thoroughly: bool) -> Copy:
    copy, path = Copy(files, timestamp), group.paths[0]
    try:
        if group.spec is None:
            _check_plain(path, files.get(path))
            return copy
        if isinstance(group.spec, Authority) and list(files) == [group.paths[1]]:
            copy = copy._replace(is_external=True)
        else:
            key = pem.private_key(files.get(path), thoroughly)
            copy = copy._replace(key=pem.key_id(key.public_key()))
        for path in group.paths[1:]:
            if isinstance(group.spec, Authority):
                bundle = _authorities(files.get(path))
                holders = [pem.key_id(each.public_key()) for each in bundle]
                copy = copy._replace(key=copy.key or holders[0], validity=pem.validity(bundle[0]))
                if copy.key in holders and copy.key != holders[0]:
                    raise pem.Unusable(f"does not start with the certificate of {group.paths[0]}")
            else:
                holders = pem.public_key_ids(files.get(path))
            if copy.key not in holders:
                raise pem.Unusable(f"does not match {group.paths[0]}")
    except pem.Unusable as problem:
        return copy._replace(problem=f"{path} {problem}")
    return copy


def on_disk(member: Member, group: Group) -> Copy:
    """Return this server's copy of a group of shared files, without its timestamp."""
    found = {path: disk.content(member.path(path)) for path in group.paths}
    present = {path: data for path, data in found.items() if data is not None}
    return examine(group, present, 0, thoroughly=False)


def _check_plain(path: str, data: bytes | None) -> None:
    if not data or not data.strip(b"\0"):
        raise pem.Unusable("is missing" if data is None else "is empty")
    try:
        if path.endswith(".json") and data.lstrip().startswith(b"{"):
            json.loads(data)
    except (ValueError, RecursionError):
        raise pem.Unusable("is cut short, or not JSON") from None


def _authorities(data: bytes | None) -> list[x509.Certificate]:
    bundle = pem.certificates(data)
    chain.check_signatures(bundle)
    constraints = pem.extension(bundle[0], x509.BasicConstraints)
    if bundle[0].version != x509.Version.v1 and not (constraints and constraints.ca):
        raise pem.Unusable("is not a CA: it lacks basicConstraints=CA:TRUE")
    return bundle


def create(group: Group, key_file: bytes | None, now: float) -> dict[str, bytes]:
    """New files, around the key if there is one."""
    assert group.spec
    key = pem.private_key(key_file) if key_file else issue.new_key(group.spec.algorithm)
    public = pem.dump_public(key)
    if isinstance(group.spec, Authority):
        name, validity = issue.subject(group.spec.common_name), issue.span(now, group.spec.days)
        public = pem.dump_certificate(issue.authority(name, key, validity))
    return dict(zip(group.paths, (key_file or pem.dump_private(key), public), strict=False))


def renew(group: Group, files: Mapping[str, bytes], now: float) -> dict[str, bytes]:
    """Return a CA's files with its certificate renewed. Other certificates in the file stay."""
    assert isinstance(group.spec, Authority)
    key_path, path = group.paths
    key, old = pem.private_key(files[key_path]), pem.certificate(files[path])
    new = issue.renewed_authority(old, key, issue.span(now, group.spec.days)[1])
    first = next(b[0] for b in pem.BLOCK.finditer(files[path]) if b[1].endswith(b"CERTIFICATE"))
    return {**files, path: files[path].replace(first, pem.dump_certificate(new).strip(), 1)}
