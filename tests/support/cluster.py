"""Servers of a cluster, each a scratch root."""

import json
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

from cryptography import x509

from ebc_cluster import datastore
from ebc_core.sections.cluster import Cluster
from support.node import BIN, SETTINGS, Node

TOKEN = "CANARY-0123456789abcdef"
PKI = "/etc/kubernetes/pki"
OURS = "/var/lib/early-boot-config/cluster"
SHARED = [f"{n}.{e}" for n in ("ca", "front-proxy-ca", "etcd/ca") for e in ("crt", "key")]
SHARED += ["sa.key", "sa.pub"]
SMALL = {
    "pki-dir": PKI,
    "cas": {"ca": {"common-name": "test", "algorithm": "ecdsa"}},
    "files": ["notes"],
    "leaves": {
        "apiserver": {"issuer": "ca", "common-name": "a", "sans": ["{node-ip}", "{extra-sans}"]}
    },
}
# A stand-in for another date, which needs neither root nor faketime.
_SHIFTED = """
import runpy, sys, time
real, shift = time.time, float(sys.argv.pop(1)) * 86400
time.time = lambda: real() + shift
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def backend(url):
    return datastore.backend(Cluster(token=TOKEN, datastore=url))


def openssl(folder, arguments):
    Path(folder).mkdir(parents=True, exist_ok=True)
    done = subprocess.run(
        ["openssl", *arguments.split()], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def flip_a_bit(certificate, position=-1):
    """The last byte is part of the signature."""
    der = bytearray(ssl.PEM_cert_to_DER_cert(certificate.decode()))
    der[position] ^= 1
    return ssl.DER_cert_to_PEM_cert(bytes(der)).encode()


class Server(Node):
    def __init__(self, root, **settings):
        super().__init__(root)
        self.cluster = {"token": TOKEN, "node-ip": "192.0.2.10", "node-name": "cp"}
        self.pki = self / PKI
        self.prefix = ()  # Such as a command that enters a namespace.
        self.configure(**settings)

    def configure(self, **settings):
        """A setting of None is removed."""
        self.cluster |= {key.replace("_", "-"): value for key, value in settings.items()}
        self.cluster = {key: value for key, value in self.cluster.items() if value is not None}
        self.write(SETTINGS, json.dumps({"cluster": self.cluster}), 0o600)

    def do(self, *arguments, days=0, **options):
        """ebc-cluster, so many days from now. No output may hold a secret."""
        shifted = (sys.executable, "-c", _SHIFTED, days) if days else ()
        done = self.run(*self.prefix, *shifted, BIN / "ebc-cluster", *arguments, **options)
        assert "CANARY" not in done.stdout + done.stderr
        return done

    def reconcile(self, *arguments, **options):
        """The log."""
        return self.do("reconcile", "--log-level=trace", *arguments, **options).stderr

    def report(self, *arguments, **options):
        return json.loads(self.do(*arguments, "--format=json", **options).stdout)

    def shared(self):
        return {
            name: (self.pki / name).read_bytes() for name in SHARED if (self.pki / name).exists()
        }

    def everything(self):
        """Each file but the notes of failures, and when it was written."""
        found = (path for path in self.root.rglob("*") if path.is_file())
        found = (path for path in found if path.parent.name != "cluster-failures")
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}

    def certificate(self, name):
        return x509.load_pem_x509_certificate((self.pki / f"{name}.crt").read_bytes())

    def names(self, leaf="apiserver"):
        found = self.certificate(leaf).extensions.get_extension_for_class(
            x509.SubjectAlternativeName
        )
        return {str(name.value) for name in found.value}

    def zones(self, days=0):
        return {row["zone"] for row in self.report("certs", "list", days=days)}

    def verify(self, leaf="apiserver", ca="ca"):
        openssl(self.pki, f"verify -CAfile {ca}.crt {leaf}.crt")

    def backups(self):
        return [path.read_bytes() for path in (self / OURS).glob("backups/**/*") if path.is_file()]

    def delete_pki(self):
        shutil.rmtree(self.pki)
