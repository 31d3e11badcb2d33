"""What a kubeadm server does beyond its profile: in a rekey, a change of token and a restart."""

import re

from ebc_cluster.host import kubeadm
from ebc_cluster.host.member import Member, host_port, split_host_port
from ebc_cluster.kubernetes import cluster_info, join_tokens
from ebc_cluster.kubernetes.api import Api
from ebc_cluster.kubernetes.kubelet import Kubelet
from ebc_cluster.pki import clients, disk, leaves, pem
from ebc_cluster.pki.zones import DAY
from ebc_cluster.sync import servers
from ebc_cluster.sync.record import Record, SyncState, TokenChange
from ebc_cluster.sync.records import Records
from ebc_core import state
from ebc_core.runtime import log

_API_MANIFEST = kubeadm.manifest_path("kube-apiserver")
_ADVERTISED = rb"""kube-apiserver\.advertise-address\.endpoint: ["']?([][\w:.]+:[0-9]{1,5})\b"""
_SIGNING_CERTIFICATE = "ca-signing.crt"
_KUBELET_SECONDS = 365 * DAY


def is_kubeadm(member: Member) -> bool:
    return member.settings.profile == "kubeadm"


def has_api_server() -> bool:
    """Whether an API that does not answer is an outage, and not a cluster yet to be made."""
    return state.exists(_API_MANIFEST)


def local_endpoint(member: Member) -> tuple[str, int] | None:
    """Where this server's own API server listens, as kubeadm has noted in its manifest."""
    manifest = disk.content(_API_MANIFEST) if member.is_server and is_kubeadm(member) else None
    found = re.search(_ADVERTISED, manifest or b"")
    return split_host_port(found[1].decode()) if found else None


def register(member: Member, records: Records, synced: SyncState, is_watched: bool = False) -> None:
    """Bring this server's entry in the list up to date, with the place of its API server."""
    own = local_endpoint(member)
    servers.register(member, records, synced, host_port(*own) if own else "", is_watched)


def require_ready(member: Member, endpoint: tuple[str, int]) -> None:
    if state.exists(member.path("ca.key")):
        Api.as_administrator(member, endpoint).require_ready()
    else:  # An external CA. kubeadm lets anonymous clients ask this.
        Api(endpoint, disk.content(member.path("ca.crt")) or b"").require_ready()


def has_signing_file(member: Member) -> bool:
    return state.exists(member.path(_SIGNING_CERTIFICATE))


def signing_files(member: Member, bundle: bytes) -> dict[str, bytes]:
    """Return the files that give controller-manager the CA's certificate alone.

    It refuses a bundle as its signing certificate.
    """
    certificates, path = pem.certificates(bundle), member.path(_SIGNING_CERTIFICATE)
    if len(certificates) == 1 and not has_signing_file(member):
        return {}
    files = {path: pem.dump_certificate(certificates[0])}
    manifest_path = kubeadm.manifest_path("kube-controller-manager")
    if manifest := disk.content(manifest_path):
        flag = rb"(--cluster-signing[a-z-]*-cert-file=)%s(?![\w.-])"
        pattern = flag % re.escape(member.path("ca.crt").encode())
        files[manifest_path] = re.sub(pattern, lambda found: found[1] + path.encode(), manifest)
    return {name: data for name, data in files.items() if disk.content(name) != data}


def kubelet_files(issuer: leaves.Issuer) -> dict[str, bytes]:
    """Return kubelet's files for this CA. A server has the CA's key, so it signs them itself."""
    kubelet = Kubelet()
    subject = kubelet.subject_to_renew(issuer.certificate)
    login = clients.make(issuer, subject, _KUBELET_SECONDS) if subject and issuer.key else None
    return kubelet.new_files(issuer.bundle, login)


def publish_bundle(member: Member, record: Record) -> None:
    bundle = leaves.issuer_of(record.entries["ca"].files["ca.crt"].content, None).bundle
    cluster_info.publish(Api.as_administrator(member), record.rekeys["ca"], bundle)


def replace_join_token(member: Member, records: Records, old_ids: list[str]) -> None:
    if join_tokens.replace(Api.as_administrator(member), member, old_ids):
        log.info("Kubernetes has the new join token, and no longer accepts the old one")
    else:
        log.warn(
            "Kubernetes had no join token of ours to replace, so none was made; to let nodes join, "
            "run `kubeadm token create --ttl=0 $(ebc-cluster token --join)` with the new token"
        )
    records.update_token_change(
        lambda change: TokenChange(
            change.old_token, [each for each in change.old_join_ids if each not in old_ids]
        )
    )
