"""Making keys and certificates."""

import datetime
import ipaddress
import math
from collections.abc import Iterable, Sequence
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ebc_cluster.pki import pem
from ebc_cluster.pki.pem import PrivateKey
from ebc_cluster.pki.zones import DAY

BACKDATED = 300  # For a peer whose clock is a little behind.
USAGES = {"server": ExtendedKeyUsageOID.SERVER_AUTH, "client": ExtendedKeyUsageOID.CLIENT_AUTH}
_Extensions = list[tuple[Any, bool]]


def new_key(algorithm: str) -> PrivateKey:
    if algorithm == "rsa":
        return rsa.generate_private_key(65537, 2048)
    return ec.generate_private_key(ec.SECP256R1())


def span(now: float, days: float) -> tuple[float, float]:
    return now - BACKDATED, math.ceil(now + days * DAY)


def subject(common_name: str, organizations: Iterable[str] = ()) -> x509.Name:
    parts = [(NameOID.ORGANIZATION_NAME, each) for each in organizations]
    return x509.Name(x509.NameAttribute(*p) for p in [*parts, (NameOID.COMMON_NAME, common_name)])


def alternative_name(text: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(text))
    except ValueError:
        return x509.DNSName(text.lower())


def authority(name: x509.Name, key: PrivateKey, validity: tuple[float, float]) -> x509.Certificate:
    return _signed(name, key, name, key, validity, _of_an_authority(key))


def renewed_authority(old: x509.Certificate, key: PrivateKey, end: float) -> x509.Certificate:
    """The same key, name and notBefore, so that nothing stops working anywhere."""
    # An authority key identifier may name the old serial number, and a root needs none.
    kept = [
        (each.value, each.critical)
        for each in old.extensions
        if not isinstance(each.value, x509.AuthorityKeyIdentifier)
    ]
    start, old_end = pem.validity(old)
    validity = start, max(end, old_end)
    return _signed(old.subject, key, old.subject, key, validity, kept or _of_an_authority(key))


def leaf(
    name: x509.Name,
    key: PrivateKey,
    issuer: tuple[x509.Certificate, PrivateKey],
    validity: tuple[float, float],
    usages: Sequence[str],
    alternatives: Sequence[x509.GeneralName],
) -> x509.Certificate:
    issuer_id = pem.extension(issuer[0], x509.SubjectKeyIdentifier) or _key_identifier(issuer[1])
    extensions: _Extensions = [
        (x509.BasicConstraints(False, None), True),
        (_key_usage(key, signs_certificates=False), True),
        (x509.ExtendedKeyUsage([USAGES[usage] for usage in usages]), False),
        (x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(issuer_id), False),
    ]
    if alternatives:
        extensions.append((x509.SubjectAlternativeName(alternatives), False))
    return _signed(name, key, issuer[0].subject, issuer[1], validity, extensions)


def _key_identifier(key: PrivateKey) -> x509.SubjectKeyIdentifier:
    return x509.SubjectKeyIdentifier.from_public_key(key.public_key())


def _of_an_authority(key: PrivateKey) -> _Extensions:
    return [
        (x509.BasicConstraints(True, None), True),
        (_key_usage(key, signs_certificates=True), True),
        (_key_identifier(key), False),
    ]


def _key_usage(key: PrivateKey, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_encipherment=isinstance(key, rsa.RSAPrivateKey),
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _signed(
    name: x509.Name,
    key: PrivateKey,
    issuer: x509.Name,
    issuer_key: PrivateKey,
    validity: tuple[float, float],
    extensions: _Extensions,
) -> x509.Certificate:
    start, end = (datetime.datetime.fromtimestamp(each, datetime.UTC) for each in validity)
    builder = x509.CertificateBuilder(
        issuer, name, key.public_key(), x509.random_serial_number(), start, end
    )
    for value, critical in extensions:
        builder = builder.add_extension(value, critical)
    is_edwards = isinstance(issuer_key, ed25519.Ed25519PrivateKey)
    return builder.sign(issuer_key, None if is_edwards else hashes.SHA256())
