"""Judging a CA's file as a TLS peer would: its signatures, and what it may sign."""

import ipaddress
from collections.abc import Iterator, Sequence
from typing import Any

from cryptography import x509
from cryptography.x509.oid import NameOID

from ebc_cluster.pki import issue, pem
from ebc_core.runtime import report

_LONGEST = 10  # Certificates from the signing CA up to its root.


def is_self_signed(certificate: x509.Certificate) -> bool:
    return pem.is_signed_by(certificate, certificate)


def of(bundle: Sequence[x509.Certificate]) -> list[x509.Certificate]:
    """The bundle's first certificate, then its issuers, as far as the bundle holds them."""
    chain = [bundle[0]]
    while len(chain) < _LONGEST and not is_self_signed(chain[-1]):
        issuers = [
            each for each in bundle if each not in chain and pem.is_signed_by(chain[-1], each)
        ]
        if not issuers:
            break
        chain.append(max(issuers, key=lambda each: pem.validity(each)[1]))
    return chain


def end(chain: Sequence[x509.Certificate]) -> int:
    """When the first of them expires, and with it all that they signed."""
    return min(pem.validity(each)[1] for each in chain)


def check_signatures(bundle: Sequence[x509.Certificate]) -> None:
    """Fail on a bad signature. A certificate whose issuer is not in the bundle is trusted."""
    by_subject: dict[x509.Name, list[x509.Certificate]] = {}
    for each in bundle:
        by_subject.setdefault(each.subject, []).append(each)
    for number, each in enumerate(bundle, 1):
        named = by_subject.get(each.issuer, [])
        if any(pem.is_signed_by(each, issuer) for issuer in (each, *named)):
            continue
        if any(_may_have_signed(issuer, each) for issuer in named) or _is_misnamed_root(each):
            which = f"the signature of certificate {number}" if bundle[1:] else "its signature"
            raise pem.Unusable(f"is damaged: {which} does not verify")


def _may_have_signed(issuer: x509.Certificate, given: x509.Certificate) -> bool:
    """Two CAs may have one name. Their key identifiers then tell them apart."""
    wanted = pem.extension(given, x509.AuthorityKeyIdentifier)
    offered = pem.extension(issuer, x509.SubjectKeyIdentifier)
    return not (wanted and wanted.key_identifier and offered) or (
        wanted.key_identifier == offered.digest
    )


def _is_misnamed_root(given: x509.Certificate) -> bool:
    """Damage to one of a root's two names makes it look as if another CA had signed it."""
    names = given.subject.public_bytes(), given.issuer.public_bytes()
    signed = given.tbs_certificate_bytes
    return any(
        pem.has_signature_over(given, signed.replace(wrong, right), given.public_key())
        for wrong, right in (names, names[::-1])
    )


def has_altered_copy(bundle: Sequence[x509.Certificate], known: Sequence[x509.Certificate]) -> bool:
    """Whether one has a known certificate's signature or content, but not both.

    This finds damage even where the issuer is not at hand to check the signature.
    """
    parts = {part for each in known for part in (each.signature, each.tbs_certificate_bytes)}
    return any(
        not parts.isdisjoint((each.signature, each.tbs_certificate_bytes))
        for each in set(bundle) - set(known)
    )


def objections(chain: Sequence[x509.Certificate], now: float) -> Iterator[str]:
    """Why a peer would reject whatever this CA signs. Each text follows the file's name."""
    for depth, each in enumerate(chain):
        basic = pem.extension(each, x509.BasicConstraints)
        usage = pem.extension(each, x509.KeyUsage)
        whose = _whose(chain, depth)
        if now >= (expiry := pem.validity(each)[1]):
            yield f"{whose}expired on {report.timestamp(expiry)}"
        if each.version != x509.Version.v1 and not (basic and basic.ca):
            yield f"{whose}lacks basicConstraints=CA:TRUE"
        if usage and not usage.key_cert_sign:
            yield f"{whose}has a key usage extension (keyUsage) that lacks keyCertSign"
        below = sum(lower.subject != lower.issuer for lower in chain[:depth])
        if basic and basic.path_length is not None and basic.path_length < below:
            yield f"{whose}has a path length (pathlen in basicConstraints) that forbids this CA"
        for extension in each.extensions:
            if extension.critical and isinstance(extension.value, x509.UnrecognizedExtension):
                yield f"{whose}has the unknown critical extension {extension.oid.dotted_string}"


def objections_to_leaf(
    chain: Sequence[x509.Certificate],
    subject: x509.Name,
    names: Sequence[x509.GeneralName],
    usages: Sequence[str],
) -> Iterator[str]:
    """Why a peer would reject this one leaf. Each text follows the name of the CA's file."""
    checked = [*names, x509.DirectoryName(subject)]
    if not any(isinstance(name, x509.DNSName) for name in names):
        # OpenSSL then takes a common name that looks like a host's for one.
        common = pem.names(subject, NameOID.COMMON_NAME)
        checked += [x509.DNSName(name.lower()) for name in common if _looks_like_a_host(name)]
    for depth, each in enumerate(chain):
        whose = _whose(chain, depth)
        allowed = pem.extension(each, x509.ExtendedKeyUsage)
        for usage in usages if allowed is not None else ():
            if issue.USAGES[usage] not in allowed:
                yield f"{whose}has an extended key usage (extendedKeyUsage) that lacks {usage}Auth"
        constraints = pem.extension(each, x509.NameConstraints)
        for name in checked if constraints else ():
            if not _permits(constraints, name):
                shown = (
                    name.value.rfc4514_string() if isinstance(name.value, x509.Name) else name.value
                )
                yield f"{whose}has name constraints (nameConstraints) that forbid {shown}"
        if each.subject != each.issuer:
            checked.append(x509.DirectoryName(each.subject))


def _whose(chain: Sequence[x509.Certificate], depth: int) -> str:
    return f"depends on {chain[depth].subject.rfc4514_string()}, which " if depth else ""


def _looks_like_a_host(name: str) -> bool:
    labels = name.replace("-", "a").replace("_", "a").split(".")
    return name.isascii() and len(labels) > 1 and all(label.isalnum() for label in labels)


def _permits(constraints: x509.NameConstraints, name: x509.GeneralName) -> bool:
    """A subtree binds only the names of its own kind."""
    permitted, excluded = (
        [_is_within(name.value, tree.value) for tree in trees or () if type(tree) is type(name)]
        for trees in (constraints.permitted_subtrees, constraints.excluded_subtrees)
    )
    return (not permitted or any(permitted)) and not any(excluded)


def _is_within(name: Any, tree: Any) -> bool:
    if isinstance(tree, x509.Name):
        ours, theirs = (
            [rdn.rfc4514_string().lower() for rdn in each.rdns] for each in (name, tree)
        )
        return ours[: len(theirs)] == theirs
    if isinstance(tree, ipaddress.IPv4Network | ipaddress.IPv6Network):
        return name in tree
    domain = tree.lower()
    return not domain or name == domain or bool(name.endswith(f".{domain.removeprefix('.')}"))
