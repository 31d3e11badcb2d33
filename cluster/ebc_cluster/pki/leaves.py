"""This server's own certificates: which need reissuing, and their new files."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from cryptography import x509
from cryptography.x509.oid import NameOID

from ebc_cluster.host.member import Member
from ebc_cluster.pki import chain, disk, issue, kubeconfig, pem
from ebc_cluster.pki.zones import Policy, Zones
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.sections.profile import EXTRA_SANS, PLACEHOLDERS, Kubeconfig, Leaf


class RequestedNames(msgspec.Struct):
    """What the settings asked of a leaf. Any other name in it was added by others, and is kept."""

    issuer: str  # A digest of the CA's certificate.
    names: list[str]
    organizations: list[str]
    server: str = ""  # A kubeconfig's. Empty if it is not known.


class Issuer(NamedTuple):
    bundle: bytes
    chain: list[x509.Certificate]  # The CA's own certificate first.
    key: pem.PrivateKey | None  # An external CA has none on the node.
    was_renewed: bool
    predecessors: Sequence[x509.Certificate] = ()  # The same CA's certificates before its rekeys.

    @property
    def certificate(self) -> x509.Certificate:
        return self.chain[0]

    @property
    def intermediates(self) -> list[x509.Certificate]:
        """What a peer that knows only the root needs beside a leaf."""
        return [each for each in self.chain if not chain.is_self_signed(each)]


class Outcome(NamedTuple):
    requested: RequestedNames
    zones: Zones | None  # None for a file that is not ours to renew.
    reason: str | None = None
    files: Mapping[str, bytes] = {}
    old_end: float | None = None  # When the replaced certificate stops being valid.


def issuer_of(bundle: bytes, key: bytes | None, was_renewed: bool = False) -> Issuer:
    certificates = pem.certificates(bundle)
    if b"PRIVATE KEY-----" in bundle:  # It must not reach a kubeconfig.
        bundle = b"".join(map(pem.dump_certificate, certificates))
    private = pem.private_key(key) if key else None
    return Issuer(bundle, chain.of(certificates), private, was_renewed)


def declared(member: Member) -> Iterator[tuple[str, Leaf | Kubeconfig]]:
    yield from member.profile.leaves.items()
    yield from member.profile.kubeconfigs.items()


def paths(member: Member, name: str, spec: Leaf | Kubeconfig) -> list[str]:
    if isinstance(spec, Kubeconfig):
        return [spec.path or member.path(name)]
    return [member.path(f"{name}.key"), member.path(f"{name}.crt")]


def on_disk(member: Member, name: str, spec: Leaf | Kubeconfig) -> kubeconfig.Credentials:
    found = [disk.content(path) for path in paths(member, name, spec)]
    if isinstance(spec, Kubeconfig):
        return kubeconfig.load(found[0], _common_name(member, spec))
    return kubeconfig.Credentials("", None, found[1], found[0])


def _common_name(member: Member, spec: Leaf | Kubeconfig) -> str:
    return member.fill(spec.common_name, PLACEHOLDERS).encode()[:64].decode(errors="ignore")


class Plan:
    """Compares one leaf or kubeconfig on disk with what the settings ask for."""

    def __init__(self, member: Member, name: str, spec: Leaf | Kubeconfig, issuer: Issuer) -> None:
        self._member, self._name, self._spec, self._issuer = member, name, spec, issuer
        self._common_name = _common_name(member, spec)
        self._paths = paths(member, name, spec)
        self._server = self._fill(spec.server) if isinstance(spec, Kubeconfig) else ""
        self._usages = list(spec.usages or issue.USAGES) if isinstance(spec, Leaf) else ["client"]
        texts: list[str] = []
        for each in spec.sans if isinstance(spec, Leaf) else ():
            texts += member.settings.extra_sans if each == EXTRA_SANS else [self._fill(each)]
        self._requested = RequestedNames(
            hashlib.sha256(pem.dump_certificate(issuer.certificate)).hexdigest(),
            list(dict.fromkeys(str(issue.alternative_name(text).value) for text in texts)),
            [self._fill(each) for each in spec.organizations],
            self._server,
        )

    def _fill(self, text: str) -> str:
        return self._member.fill(text, PLACEHOLDERS)

    def check(self) -> None:
        """Refuse a CA that may not sign what the settings ask for."""
        self._check(self._requested.names, self._requested.organizations)

    def _check(self, names: list[str], organizations: list[str]) -> None:
        subject = issue.subject(self._common_name, organizations)
        alternatives = [issue.alternative_name(name) for name in names]
        for text in chain.objections_to_leaf(
            self._issuer.chain, subject, alternatives, self._usages
        ):
            raise Failure(
                f"{self._spec.issuer}.crt {text}, so a TLS peer would reject {self._name}; "
                "use a CA that allows it"
            )

    def decide(self, last: RequestedNames | None, policy: Policy) -> Outcome:
        found = on_disk(self._member, self._name, self._spec)
        if found.is_foreign and self._name not in policy.rotate:
            log.warn(
                f"{self._paths[0]} has no embedded certificate for {self._common_name} that can "
                "be renewed in place, so it is left alone; remove it to have a new one made"
            )
            return Outcome(last or self._requested, None)
        if found.server and last and last.server == self._server != found.server:
            log.info(f"{self._paths[0]} was edited to name another server, which is kept")
            self._server = found.server
        authority_start = pem.validity(self._issuer.certificate)[0]
        # A clock that reads earlier than the CA is wrong, and tells nothing of a leaf's age.
        is_behind = policy.now < authority_start
        now = authority_start + issue.BACKDATED if is_behind else policy.now
        names, organizations = self._requested.names, self._requested.organizations
        try:
            old = pem.certificate(found.certificate)
        except pem.Unusable as problem:
            return self._reissue(f"its certificate {problem}", names, organizations, now)
        has_old_key = not pem.is_signed_by(old, self._issuer.certificate)
        if has_old_key and not any(pem.is_signed_by(old, ca) for ca in self._issuer.predecessors):
            return self._reissue(f"{self._spec.issuer} did not sign it", names, organizations, now)
        if is_behind:
            now = max(now, pem.validity(old)[0] + issue.BACKDATED)
        dropped = set(last.names) if last else set()
        names = list(dict.fromkeys([*names, *(n for n in _names(old) if n not in dropped)]))
        if last is None or last.organizations == organizations:
            organizations = pem.names(old.subject, NameOID.ORGANIZATION_NAME)
        zones = self._zones(old)
        reason = self._mismatch(found, old, names, organizations)
        if has_old_key:
            reason = f"{self._spec.issuer} has a new key"
        if last.issuer != self._requested.issuer if last else self._issuer.was_renewed:
            reason = reason or f"{self._spec.issuer} was renewed"
        if not is_behind and policy.now < pem.validity(old)[0]:
            reason = reason or "it is not valid yet"
        if not is_behind:
            reason = reason or policy.reason(self._name, zones)
        if reason is None:
            return Outcome(self._requested, zones)
        start, end = pem.validity(old)
        outcome = self._reissue(reason, names, organizations, now)
        return outcome._replace(old_end=end if start <= policy.now else policy.now)

    def _zones(self, leaf: x509.Certificate) -> Zones:
        """A leaf that expires with its CA stays green, since a new one would last no longer."""
        validity, last_day = pem.validity(leaf), chain.end(self._issuer.chain)
        if validity[1] >= last_day:
            return Zones(last_day, last_day, last_day)
        return Zones.of(validity, self._spec.days)

    def _mismatch(
        self,
        found: kubeconfig.Credentials,
        old: x509.Certificate,
        names: list[str],
        organizations: list[str],
    ) -> str | None:
        try:
            pem.check_key(found.key, old)
        except pem.Unusable as problem:
            return f"its key {problem}"
        usages = pem.extension(old, x509.ExtendedKeyUsage)
        if usages is not None and any(issue.USAGES[each] not in usages for each in self._usages):
            return "its usages no longer fit"
        if (
            set(names) != set(_names(old))
            or pem.names(old.subject, NameOID.COMMON_NAME) != [self._common_name]
            or set(pem.names(old.subject, NameOID.ORGANIZATION_NAME)) != set(organizations)
        ):
            return "its names no longer fit"
        if found.server != self._server:
            return "its server has changed"
        if pem.validity(old)[1] > chain.end(self._issuer.chain):
            return f"it would outlast {self._spec.issuer}"
        sent = pem.certificates(found.certificate)
        if "server" in self._usages and any(ca not in sent for ca in self._issuer.intermediates):
            return f"it lacks the chain of {self._spec.issuer}"
        if not self._server or found.has_own_trust:
            return None
        try:
            if pem.certificates(found.authority) != pem.certificates(self._issuer.bundle):
                return f"the CAs that it trusts are not those in {self._spec.issuer}.crt"
        except pem.Unusable as problem:
            return f"its CA {problem}"
        return None

    def _reissue(
        self, reason: str, names: list[str], organizations: list[str], now: float
    ) -> Outcome:
        assert self._issuer.key
        self._check(names, organizations)
        start, end = issue.span(now, self._spec.days)
        key = issue.new_key(self._spec.algorithm)
        made = issue.leaf(
            issue.subject(self._common_name, organizations),
            key,
            (self._issuer.certificate, self._issuer.key),
            (start, min(end, chain.end(self._issuer.chain))),
            self._usages,
            [issue.alternative_name(name) for name in names],
        )
        private = pem.dump_private(key)
        public = b"".join(map(pem.dump_certificate, [made, *self._issuer.intermediates]))
        contents = [private, public]
        if self._server:
            old, bundle = disk.content(self._paths[0]), self._issuer.bundle
            contents = [
                kubeconfig.update(old, self._common_name, self._server, bundle, public, private)
            ]
        files = dict(zip(self._paths, contents, strict=True))
        return Outcome(self._requested, self._zones(made), reason, files)


def _names(certificate: x509.Certificate) -> list[str]:
    found = pem.extension(certificate, x509.SubjectAlternativeName) or ()
    return [str(n.value).lower() for n in found if isinstance(n, x509.DNSName | x509.IPAddress)]
