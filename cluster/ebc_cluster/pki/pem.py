"""Reading certificates and keys, with any cryptography from 38 on."""

import calendar
import hashlib
import re
from typing import Any

import cryptography
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey
BLOCK = re.compile(rb"-----BEGIN ([A-Z ]+)-----\r?\n(?:[\w-]+: .*\n){0,4}[^-]*-----END \1-----")
_PEM = serialization.Encoding.PEM
_FAULTS = (
    *(ValueError, TypeError, KeyError, UnsupportedAlgorithm),
    *(x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType),
)
# Proving an RSA key's primes takes as long as making them.
_QUICKLY: dict[str, Any] = (
    {"unsafe_skip_rsa_key_validation": True}
    if int(cryptography.__version__.split(".")[0]) >= 39
    else {}
)


class Unusable(Exception):
    """Its text follows a file's name: "is cut short"."""


def _blocks(data: bytes | None, label: bytes) -> list[bytes]:
    if not data:
        raise Unusable("is missing" if data is None else "is empty")
    if re.search(rb"-----|\n-+\Z", BLOCK.sub(b"", data)):
        raise Unusable("is cut short")
    if not (found := [block[0] for block in BLOCK.finditer(data) if block[1].endswith(label)]):
        raise Unusable(f"holds no {label.decode().lower()} in PEM")
    return found


def certificate(data: bytes | None) -> x509.Certificate:
    """The first in a file, all of whose certificates must be whole."""
    try:
        first, *_ = [x509.load_pem_x509_certificate(b) for b in _blocks(data, b"CERTIFICATE")]
        _ = first.public_key(), first.extensions, first.subject, first.issuer, validity(first)
    except _FAULTS:
        raise Unusable("is damaged") from None
    return first


def private_key(data: bytes | None, thoroughly: bool = False) -> PrivateKey:
    block = _blocks(data, b"PRIVATE KEY")[0]
    if b"ENCRYPTED" in block:
        raise Unusable("is encrypted with a passphrase")
    try:
        key = serialization.load_pem_private_key(block, None, **({} if thoroughly else _QUICKLY))
    except _FAULTS:
        raise Unusable("is damaged") from None
    if not isinstance(key, PrivateKey):
        raise Unusable("is not an RSA, ECDSA or Ed25519 key")
    return key


def public_key_ids(data: bytes | None) -> list[str]:
    try:
        return [key_id(serialization.load_pem_public_key(b)) for b in _blocks(data, b"PUBLIC KEY")]
    except _FAULTS:
        raise Unusable("is damaged") from None


def key_id(public: Any) -> str:
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return hashlib.sha256(public.public_bytes(serialization.Encoding.DER, form)).hexdigest()


def dump_certificate(made: x509.Certificate) -> bytes:
    return made.public_bytes(_PEM)


def dump_private(key: PrivateKey) -> bytes:
    """As kubeadm and k3s write them."""
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(_PEM, form, serialization.NoEncryption())


def dump_public(key: PrivateKey) -> bytes:
    return key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def validity(given: x509.Certificate) -> tuple[int, int]:
    """notBefore and notAfter, in seconds since 1970."""
    suffix = "_utc" if hasattr(given, "not_valid_after_utc") else ""
    start, end = (getattr(given, f"not_valid_{side}{suffix}") for side in ("before", "after"))
    return calendar.timegm(start.utctimetuple()), calendar.timegm(end.utctimetuple())


def extension(given: x509.Certificate, kind: Any) -> Any:
    return next((each.value for each in given.extensions if isinstance(each.value, kind)), None)


def names(name: x509.Name, oid: x509.ObjectIdentifier) -> list[str]:
    return [str(attribute.value) for attribute in name.get_attributes_for_oid(oid)]


def is_signed_by(given: x509.Certificate, issuer: x509.Certificate) -> bool:
    key: Any = issuer.public_key()
    try:
        algorithm: Any = given.signature_hash_algorithm
        if isinstance(key, rsa.RSAPublicKey):
            chosen = getattr(given, "signature_algorithm_parameters", None)
            how: list[Any] = [chosen or padding.PKCS1v15(), algorithm]
        else:
            how = [ec.ECDSA(algorithm)] if isinstance(key, ec.EllipticCurvePublicKey) else []
        key.verify(given.signature, given.tbs_certificate_bytes, *how)
    except (InvalidSignature, *_FAULTS):
        return False
    return given.issuer == issuer.subject
