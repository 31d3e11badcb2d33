"""What is shown of this server's certificates: `certs list`, and the hash of the CA."""

import time
from typing import Any

from cryptography.x509.oid import NameOID

from ebc_cluster.host.member import Member
from ebc_cluster.pki import chain, disk, leaves, pem
from ebc_cluster.pki.zones import DAY, Zones
from ebc_core.runtime import report
from ebc_core.runtime.errors import Failure


def ca_hash(member: Member) -> str:
    """What `kubeadm join --discovery-token-ca-cert-hash` takes."""
    path = member.path(f"{next(iter(member.profile.cas))}.crt")
    try:
        return f"sha256:{pem.key_id(pem.certificate(disk.content(path)).public_key())}"
    except pem.Unusable as problem:
        raise Failure(f"{path} {problem}; run `ebc-cluster reconcile`") from None


def collect(member: Member) -> list[dict[str, Any]]:
    rows = [
        row_for(name, "ca", disk.content(member.path(f"{name}.crt")), spec.days)
        for name, spec in member.profile.cas.items()
    ]
    for name, spec in leaves.declared(member):
        kind = "leaf" if name in member.profile.leaves else "kubeconfig"
        rows.append(row_for(name, kind, leaves.on_disk(member, name, spec).certificate, spec.days))
    return rows


def row_for(name: str, kind: str, data: bytes | None, days: float) -> dict[str, Any]:
    row = {"name": name, "kind": kind, "issuer": None, "expires": None, "days_left": None}
    try:
        certificate, *_ = bundle = pem.certificates(data)
        if kind == "ca":
            chain.check_signatures(bundle)
    except pem.Unusable:
        return row | {"zone": "missing" if data is None else "damaged"}
    validity, now = pem.validity(certificate), time.time()
    issuer = pem.names(certificate.issuer, NameOID.COMMON_NAME)
    return row | {
        "issuer": issuer[0] if issuer else certificate.issuer.rfc4514_string(),
        "expires": report.timestamp(validity[1]),
        "days_left": int((validity[1] - now) // DAY),
        "zone": "early" if now < validity[0] else Zones.of(validity, days).at(now),
    }


def as_text(rows: list[dict[str, Any]]) -> str:
    keys = ("name", "issuer", "expires", "days_left", "zone")
    cells = [["-" if row[key] is None else str(row[key]) for key in keys] for row in rows]
    return report.columns([[key.upper().replace("_", " ") for key in keys], *cells])
