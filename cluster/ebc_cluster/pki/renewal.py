"""Checking that the CAs can serve, and renewing this server's leaves from them."""

from collections.abc import Mapping

from cryptography import x509

from ebc_cluster.host.member import Member
from ebc_cluster.pki import chain, disk, leaves, pem
from ebc_cluster.pki.zones import Policy, Zones
from ebc_core.runtime import log, report
from ebc_core.runtime.errors import Failure
from ebc_core.sections.profile import Kubeconfig

_LIMITS_ON_LEAVES = (x509.NameConstraints, x509.ExtendedKeyUsage)


def check_authority(
    member: Member, name: str, issuer: leaves.Issuer, now: float, is_new: bool
) -> None:
    """Refuse a CA whose leaves no peer would accept. `is_new` if it is about to be copied."""
    own = [(leaf, spec) for leaf, spec in leaves.declared(member) if spec.issuer == name]
    for text in chain.objections(issuer.chain, now) if own or is_new else ():
        raise Failure(
            f"{name}.crt {text}, so a TLS peer would reject what it signs; "
            f"put a renewed or corrected certificate in {member.path(f'{name}.crt')}"
        )
    if issuer.key is None:
        _check_external(member, name, issuer, now)
    # Working out a leaf's names may wait for an address, so do it only if they matter.
    elif any(pem.extension(each, kind) for each in issuer.chain for kind in _LIMITS_ON_LEAVES):
        for leaf, spec in own:
            leaves.Plan(member, leaf, spec, issuer).check()


def _check_external(member: Member, name: str, issuer: leaves.Issuer, now: float) -> None:
    """We cannot issue from it, so its leaves must be there already, and valid."""
    faults, is_in_use = [], False
    for leaf, spec in leaves.declared(member):
        if spec.issuer != name:
            continue
        found, path = leaves.on_disk(member, leaf, spec), leaves.paths(member, leaf, spec)[-1]
        if isinstance(spec, Kubeconfig) and (found.is_foreign or disk.content(path) is None):
            continue  # A node runs without super-admin.conf, for one.
        is_in_use = True
        try:
            certificate = pem.certificate(found.certificate)
            _check_leaf(certificate, found.key, issuer, now)
        except pem.Unusable as problem:
            faults.append(f"{path} {problem}")
    if faults or not is_in_use:
        raise Failure(
            f"{name}.key is missing, so {name} counts as an external CA and nothing can be issued "
            f"from it, but {faults[0] if faults else 'nothing that it signed is here'}; put "
            f"{name}.key in place, or have that CA issue this server's certificates"
        )


def _check_leaf(
    leaf: x509.Certificate, key: bytes | None, issuer: leaves.Issuer, now: float
) -> None:
    if not pem.is_signed_by(leaf, issuer.certificate):
        raise pem.Unusable("was not signed by it")
    if now >= pem.validity(leaf)[1]:
        raise pem.Unusable("has expired")
    try:
        pem.check_key(key, leaf)
    except pem.Unusable as problem:
        raise pem.Unusable(f"has a key that {problem}") from None


def review_authorities(
    member: Member, issuers: Mapping[str, leaves.Issuer], now: float, is_k3s_owned: bool
) -> list[float]:
    """Warn of CAs that we cannot renew. Returns when each CA that we can renew turns red."""
    red = []
    for name, issuer in issuers.items():
        path = f"{name}.crt"
        start, end = pem.validity(issuer.certificate)[0], chain.end(issuer.chain)
        zones = Zones.of((start, end), member.profile.cas[name].days)
        if issuer.certificate.version == x509.Version.v1:
            log.warn(f"{path} is a version 1 certificate, which kubeadm does not take for a CA")
        if now < start:
            log.warn(f"the clock reads earlier than {path}'s start, so nothing is renewed")
        if issuer.key and chain.is_self_signed(issuer.certificate) and not is_k3s_owned:
            red.append(zones.red)
        elif zones.at(now) != "green":
            whose = "k3s" if is_k3s_owned else "the CA that signed it"
            log.warn(f"{path} expires on {report.timestamp(end)}, and only {whose} can renew it")
    return red


def plan_leaves(
    member: Member,
    issuers: Mapping[str, leaves.Issuer],
    last: Mapping[str, leaves.RequestedNames],
    policy: Policy,
) -> dict[str, leaves.Outcome]:
    """The leaves of an external CA are left out, with a warning for each that is due."""
    outcomes = {}
    for name, spec in leaves.declared(member):
        if (issuer := issuers[spec.issuer]).key:
            outcomes[name] = leaves.Plan(member, name, spec, issuer).decide(last.get(name), policy)
            continue
        try:
            validity = pem.validity(pem.certificate(leaves.on_disk(member, name, spec).certificate))
            reason = policy.reason(name, Zones.of(validity, spec.days))
        except pem.Unusable as problem:
            reason = f"its certificate {problem}"
        if reason:
            log.warn(f"{name} is not renewed ({reason}): only the external CA {spec.issuer} can")
    return outcomes
