"""kubelet's kubeconfig and certificates, which kubeadm and kubelet make and a rekey changes."""

from typing import NamedTuple

from cryptography import x509

from ebc_cluster.pki import disk, kubeconfig, pem

KUBECONFIG = "/etc/kubernetes/kubelet.conf"
CLIENT = "/var/lib/kubelet/pki/kubelet-client-current.pem"
_SERVING = ("/var/lib/kubelet/pki/kubelet-server-current.pem", "/var/lib/kubelet/pki/kubelet.crt")
_USER = "default-auth"


class Login(NamedTuple):
    certificate: bytes | None
    key: bytes | None


def trusts_exactly(authority: bytes | None, bundle: bytes) -> bool:
    try:
        return set(pem.certificates(authority)) == set(pem.certificates(bundle))
    except pem.Unusable:
        return False


def serving_certificate() -> bytes | None:
    return next(filter(None, map(disk.content, _SERVING)), None)


class Kubelet:
    """Its files as they are now. The methods that change something only return new contents."""

    def __init__(self) -> None:
        self._kubeconfig = disk.content(KUBECONFIG)
        self.settings = found = kubeconfig.load(self._kubeconfig, _USER)
        # A kubelet that rotates its certificate prefers its own file to what the kubeconfig has.
        self._login_files = {CLIENT: CLIENT} if disk.content(CLIENT) is not None else {}
        if found.certificate_path.startswith("/") and found.key_path.startswith("/"):
            self._login_files[found.certificate_path] = found.key_path
        self.logins = [Login(*map(disk.content, pair)) for pair in self._login_files.items()]
        if found.certificate:
            self.logins.append(Login(found.certificate, found.key))

    def subject_to_renew(self, signer: x509.Certificate) -> x509.Name | None:
        """kubelet's name, if it has a client certificate that this CA did not sign."""
        for login in self.logins:
            try:
                certificate = pem.certificate(login.certificate)
            except pem.Unusable:
                continue  # `health` tells of it.
            if not pem.is_signed_by(certificate, signer):
                return certificate.subject
        return None

    def new_files(self, bundle: bytes, login: tuple[bytes, bytes] | None) -> dict[str, bytes]:
        """What makes kubelet trust this bundle, and log in with this certificate and key."""
        files: dict[str, bytes] = {}
        blobs = {} if trusts_exactly(self.settings.authority, bundle) else {"authority": bundle}
        if login:
            certificate, key = login
            blobs |= {"certificate": certificate, "key": key}
            for certificate_path, key_path in self._login_files.items():
                # The certificate goes last: it is what shows that the work has been done.
                files[key_path] = key
                files[certificate_path] = certificate + key * (certificate_path == key_path)
        if self._kubeconfig:
            new = kubeconfig.replace(self._kubeconfig, _USER, blobs)
            if new != self._kubeconfig:
                files[KUBECONFIG] = new
        return files
