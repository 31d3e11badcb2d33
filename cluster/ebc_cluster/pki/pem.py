"""Reading certificates and keys, with any cryptography from 38 on."""

import calendar
import hashlib
import os
import re
import ssl
from contextlib import suppress
from typing import Any

import cryptography
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.x509.oid import SignatureAlgorithmOID

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey
BLOCK = re.compile(
    rb"-----BEGIN ([A-Z0-9 ]{1,40})-----[ \t]*\r?\n(?:[\w-]+: .*\n){0,4}[^-#]*-----END \1-----"
)
# What is left of a block: one of its two marker lines, or the start of one at the end of the file.
_REMNANT = re.compile(
    rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*-----(?:BEGIN|END) |^(?:-{1,5}|-----(?:B|BE|BEG|BEGI|BEGIN))\Z"
)
# Kubernetes reads no others.
_LABELS = {
    *(b"CERTIFICATE", b"PUBLIC KEY", b"RSA PUBLIC KEY"),
    *(b"PRIVATE KEY", b"RSA PRIVATE KEY", b"EC PRIVATE KEY", b"ENCRYPTED PRIVATE KEY"),
}
_PEM = serialization.Encoding.PEM
_FAULTS = (
    *(ValueError, TypeError, KeyError, AttributeError, UnsupportedAlgorithm),
    *(x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType),
)
# Proving an RSA key's primes takes as long as making them.
_NO_CHECK: dict[str, Any] = (
    {"unsafe_skip_rsa_key_validation": True}
    if int(cryptography.__version__.split(".")[0]) >= 39
    else {}
)


class Unusable(Exception):
    """Its message completes a sentence that starts with a file's name, as in "is cut short"."""


def _blocks(data: bytes | None, label: bytes) -> list[bytes]:
    if not data:
        raise Unusable("is missing" if data is None else "is empty")
    if _REMNANT.search(BLOCK.sub(b"", data)):
        is_whole = data.count(b"-----BEGIN ") == len(re.findall(rb"-----END [^-\n]+-----", data))
        is_whole = is_whole and data.rstrip().endswith(b"-----") and not data.endswith(b"\n-----")
        raise Unusable("is damaged: a PEM block is malformed" if is_whole else "is cut short")
    if re.search(rb"-----END [A-Z0-9 ]{1,40}----------BEGIN ", data):
        raise Unusable("has no line break between two PEM blocks")
    if not (found := [block for block in BLOCK.finditer(data) if block[1].endswith(label)]):
        raise Unusable(f"holds no {label.decode().lower()} in PEM")
    for block in found:
        if block[1] not in _LABELS:
            raise Unusable(f"has the PEM label {block[1].decode()}, not {label.decode()}")
    return [block[0] for block in found]


def certificates(data: bytes | None) -> list[x509.Certificate]:
    """All in a file. Text outside the PEM blocks is ignored."""
    try:
        found = [x509.load_pem_x509_certificate(b) for b in _blocks(data, b"CERTIFICATE")]
        for each in found:  # These are parsed only when they are asked for.
            _ = each.public_key(), each.extensions, each.subject, each.issuer, validity(each)
            # The byte before the signature counts its unused bits, and peers accept only 0.
            if not each.public_bytes(serialization.Encoding.DER).endswith(b"\0" + each.signature):
                raise ValueError
    except _FAULTS:
        raise Unusable("is damaged") from None
    return found


def certificate(data: bytes | None) -> x509.Certificate:
    """The first in a file, all of whose certificates must be whole."""
    return certificates(data)[0]


def private_key(data: bytes | None, thoroughly: bool = False) -> PrivateKey:
    block = _blocks(data, b"PRIVATE KEY")[0]
    if b"ENCRYPTED" in block:
        raise Unusable("is encrypted with a passphrase")
    try:
        key = serialization.load_pem_private_key(block, None, **({} if thoroughly else _NO_CHECK))
    except _FAULTS:
        raise Unusable("is damaged") from None
    if not isinstance(key, PrivateKey):
        raise Unusable("is not an RSA, ECDSA or Ed25519 key")
    return key


def check_key(data: bytes | None, given: x509.Certificate) -> None:
    """Raises Unusable, with words about the key, unless it is this certificate's."""
    if key_id(private_key(data).public_key()) != key_id(given.public_key()):
        raise Unusable("does not match")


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
    """Return a private key as PEM, in the form that kubeadm and k3s write."""
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(_PEM, form, serialization.NoEncryption())


def dump_public(key: PrivateKey) -> bytes:
    return key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def load_into(context: ssl.SSLContext, certificate_and_key: bytes) -> None:
    with open(os.memfd_create("tls"), "wb", buffering=0) as file:  # ssl reads only from files.
        file.write(certificate_and_key)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")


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
    return given.issuer == issuer.subject and has_signature_over(
        given, given.tbs_certificate_bytes, issuer.public_key()
    )


def has_signature_over(given: x509.Certificate, content: bytes, key: Any) -> bool:
    """Whether the certificate's signature is one that this public key made of `content`."""
    with suppress(*_FAULTS):
        for arguments in _signature_schemes(given, key):
            with suppress(InvalidSignature):
                key.verify(given.signature, content, *arguments)
                return True
    return False


def _signature_schemes(given: x509.Certificate, key: Any) -> list[tuple[Any, ...]]:
    if given.signature_algorithm_oid == SignatureAlgorithmOID.RSASSA_PSS:
        # cryptography 38 does not tell which hash it was.
        digests = hashes.SHA256(), hashes.SHA384(), hashes.SHA512()
        return [(padding.PSS(padding.MGF1(each), padding.PSS.AUTO), each) for each in digests]
    digest: Any = given.signature_hash_algorithm
    if isinstance(key, rsa.RSAPublicKey):
        return [(padding.PKCS1v15(), digest)]
    if isinstance(key, ec.EllipticCurvePublicKey):
        return [(ec.ECDSA(digest),)]
    return [(digest,) if digest else ()]  # DSA takes a hash, and the Edwards curves do not.
