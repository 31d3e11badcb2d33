"""Renewing this server's leaves, once its CAs are settled."""

from collections.abc import Mapping

from cryptography import x509

from ebc_cluster.member import Member
from ebc_cluster.pki import disk, leaves, pem, shared
from ebc_cluster.pki.zones import Policy, Zones
from ebc_core.runtime import log, report


def review_authorities(
    member: Member, issuers: Mapping[str, leaves.Issuer], now: float, is_k3s_owned: bool
) -> list[float]:
    """Warn of what we cannot mend. Returns when each CA that we can renew turns red."""
    red = []
    for name, issuer in issuers.items():
        path, (start, end) = f"{name}.crt", pem.validity(issuer.certificate)
        zones = Zones.of((start, end), member.profile.cas[name].days)
        if issuer.certificate.version == x509.Version.v1:
            log.warn(f"{path} is a version 1 certificate, which kubeadm does not take for a CA")
        if now < start:
            log.warn(f"the clock reads earlier than {path}'s start, so nothing is renewed")
        if shared.is_self_signed(issuer.certificate) and not is_k3s_owned:
            red.append(zones.red)
        elif zones.at(now) != "green":
            whose = "k3s" if is_k3s_owned else "the CA that signed it"
            log.warn(f"{path} expires on {report.timestamp(end)}, and only {whose} can renew it")
    return red


def renew_leaves(
    member: Member,
    issuers: Mapping[str, leaves.Issuer],
    last: Mapping[str, leaves.Asked],
    policy: Policy,
    writer: disk.Writer,
) -> dict[str, leaves.Outcome]:
    outcomes = {}
    for name, spec in leaves.declared(member):
        plan = leaves.Plan(member, name, spec, issuers[spec.issuer])
        outcome = outcomes[name] = plan.decide(last.get(name), policy)
        for path, data in outcome.files.items():
            writer.write(path, data)
            writer.note("issue", path, outcome.reason or "")
    return outcomes
