"""Client certificates that are in no profile: a colleague's, kubelet's, and our own for the API."""

import time

from cryptography import x509

from ebc_cluster.host.member import Member
from ebc_cluster.pki import chain, disk, issue, kubeconfig, leaves, pem
from ebc_core.runtime.errors import Failure


def read_issuer(member: Member, name: str) -> leaves.Issuer:
    """A CA on this server's disk that can sign."""
    bundle, key = (disk.content(member.path(f"{name}.{end}")) for end in ("crt", "key"))
    if bundle and key is None:
        raise Failure(f"{name} is an external CA, with no key here, so nothing can be issued")
    try:
        issuer = leaves.issuer_of(bundle or b"", key)
        pem.check_key(key, issuer.certificate)
    except pem.Unusable:
        raise Failure(f"the CA {name} is missing or damaged; run `ebc-cluster reconcile`") from None
    return issuer


def make(issuer: leaves.Issuer, subject: x509.Name, seconds: float) -> tuple[bytes, bytes]:
    """A certificate and its key, in PEM. It ends no later than the CA."""
    assert issuer.key
    now, key = time.time(), issue.new_key("ecdsa")
    objections = (
        *chain.objections(issuer.chain, now),
        *chain.objections_to_leaf(issuer.chain, subject, [], ["client"]),
    )
    if objections:
        raise Failure(f"the CA {objections[0]}, so a TLS peer would reject the certificate")
    validity = now - issue.BACKDATED, min(now + seconds, chain.end(issuer.chain))
    made = issue.leaf(subject, key, (issuer.certificate, issuer.key), validity, ["client"], [])
    public = b"".join(map(pem.dump_certificate, [made, *issuer.intermediates]))
    return public, pem.dump_private(key)


def api_authorities(member: Member) -> tuple[bytes, leaves.Issuer]:
    """Return the CAs that vouch for the API server, and the one that signs its clients."""
    if member.settings.profile == "k3s":
        authority, login_ca = disk.content(member.path("tls/server-ca.crt")), "tls/client-ca"
    else:
        named = [each.issuer for each in member.profile.kubeconfigs.values()]
        authority, login_ca = None, [*named, *member.profile.cas][0]
    issuer = read_issuer(member, login_ca)
    return authority or issuer.bundle, issuer


def new_kubeconfig(member: Member, user: str, groups: tuple[str, ...], seconds: float) -> bytes:
    authority, issuer = api_authorities(member)
    login = make(issuer, issue.subject(user, groups), seconds)
    return kubeconfig.dump(user, f"https://{member.value('endpoint')}", authority, *login)
