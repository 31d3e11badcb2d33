"""Mutual TLS between `ebc-cluster init` and a waiting server, with keys derived from the token."""

import ssl

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ebc_cluster.host import tokens
from ebc_cluster.pki import issue, pem

_ALWAYS = (0, 253402300799)  # From 1970 to 9999, so that no clock matters.


def context(token: str, role: str) -> ssl.SSLContext:
    """Return a TLS context that trusts only those who have the token.

    Both ends derive one CA, and sign with it a fresh key for their role: server or client.
    """
    ca_key = Ed25519PrivateKey.from_private_bytes(tokens.derive(token, b"early-boot-config init 1"))
    ca = issue.authority(issue.subject("early-boot-config init"), ca_key, _ALWAYS)
    key = Ed25519PrivateKey.generate()
    own = issue.leaf(issue.subject(role), key, (ca, ca_key), _ALWAYS, [role], [])
    made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if role == "server" else ssl.PROTOCOL_TLS_CLIENT)
    made.minimum_version = ssl.TLSVersion.TLSv1_3
    made.check_hostname, made.verify_mode = False, ssl.CERT_REQUIRED
    made.load_verify_locations(cadata=pem.dump_certificate(ca).decode())
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    pem.load_into(made, pem.dump_certificate(own) + private)
    return made
