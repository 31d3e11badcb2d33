"""A worker's part in a rekey. It has no token, so it follows what the servers put in the API."""

import base64
import time

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import NameOID

from ebc_cluster.host.member import Member, split_host_port
from ebc_cluster.kubernetes import cluster_info, kubelet
from ebc_cluster.kubernetes.api import Api
from ebc_cluster.pki import disk, issue, pem
from ebc_cluster.sync.record import SyncState
from ebc_core.runtime import node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure

_REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
_SIGNING_TIMEOUT = 10.0
_OUT_OF_DATE = -1  # As step_running: the files have changed since the services started.


class Worker:
    def __init__(self, member: Member) -> None:
        self._member, self._kubelet = member, kubelet.Kubelet()
        self._ca_path = member.path("ca.crt")
        self._authority = self._kubelet.settings.authority or disk.content(self._ca_path) or b""
        try:
            server = self._kubelet.settings.server
            self._endpoint = split_host_port(server, 443) if server else member.endpoint
        except ValueError:
            raise Failure(f"the server in {kubelet.KUBECONFIG} is not https://HOST:PORT") from None
        self.is_rekeying = False

    def follow(self, synced: SyncState, writer: disk.Writer, dry_run: bool) -> None:
        """Take up the stage that cluster-info shows. Updates `synced`, and saves it."""
        # kubeadm lets only anonymous clients read it. The CA that we trust vouches for the reply.
        published = cluster_info.read(Api(self._endpoint, self._authority))
        if not published.step:
            return
        self.is_rekeying = True
        bundle, files = published.bundle, {}
        if not kubelet.trusts_exactly(disk.content(self._ca_path), bundle):
            files[self._ca_path] = bundle
        files |= self._kubelet.new_files(bundle, None)
        if files:
            cluster_info.read(Api(self._endpoint, bundle))  # Or this bundle would lock us out.
        self._write(files, synced, writer, dry_run)
        signer = pem.certificate(bundle)
        if subject := self._kubelet.subject_to_renew(signer):
            login = (b"", b"") if dry_run else self._request_login(subject, signer)
            self._write(kubelet.Kubelet().new_files(bundle, login), synced, writer, dry_run)
        if synced.step_running == synced.step_written:
            synced.step_running = published.step
        synced.step_written = published.step
        if not dry_run:
            synced.save()
            Worker(self._member).acknowledge(synced)
        self.is_rekeying = published.stage != "drop"

    def _write(
        self, files: dict[str, bytes], synced: SyncState, writer: disk.Writer, dry_run: bool
    ) -> None:
        if files and not dry_run:
            synced.step_running = _OUT_OF_DATE
            synced.save()
        for path, data in files.items():
            writer.write(path, data)
            writer.note("rekey", path, "the cluster's CA is getting a new key")

    def acknowledge(self, synced: SyncState) -> None:
        """Tell the servers, through our Node, which stage kubelet runs with."""
        if synced.step_running <= 0 or synced.step_running == synced.step_published:
            return
        api, name = self._as_kubelet()
        cluster_info.acknowledge(api, name, synced.step_running)
        synced.step_published = synced.step_running
        synced.save()

    def _as_kubelet(self) -> tuple[Api, str]:
        """The API with kubelet's login, and the name of its Node."""
        try:
            certificate, key = self._kubelet.logins[0]
            name = pem.names(pem.certificate(certificate).subject, NameOID.COMMON_NAME)[0]
        except (IndexError, pem.Unusable):
            raise Failure("kubelet has no usable client certificate") from None
        login = (certificate or b"") + (b"\n" + key if key and key != certificate else b"")
        return Api(self._endpoint, self._authority, login), name.removeprefix("system:node:")

    def _request_login(self, subject: x509.Name, signer: x509.Certificate) -> tuple[bytes, bytes]:
        """Renew as kubelet itself does. kubeadm's role bindings have the request approved."""
        api, key = self._as_kubelet()[0], issue.new_key("ecdsa")
        request = x509.CertificateSigningRequestBuilder(subject).sign(key, hashes.SHA256())
        spec = {
            "request": request.public_bytes(serialization.Encoding.PEM),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        }
        made = api.create(_REQUESTS, {"metadata": {"generateName": "ebc-rekey-"}, "spec": spec})
        name, deadline = made.metadata.name, Deadline(min(node.timeout(), _SIGNING_TIMEOUT))
        while not (encoded := api.get(f"{_REQUESTS}/{name}").status.get("certificate")):
            if not deadline.remaining():
                raise Failure(f"kubelet's certificate signing request {name} was not signed")
            time.sleep(0.3)
        try:
            certificate = pem.certificate(signed := base64.b64decode(encoded))
        except (ValueError, TypeError, pem.Unusable):
            raise Failure(f"the certificate in the signing request {name} is damaged") from None
        if not pem.is_signed_by(certificate, signer):
            raise Failure("controller-manager does not sign with the new key yet")
        return signed, pem.dump_private(key)
