"""`provision.ca-certificates`."""

import re

from ebc_core.schema.base import Closed

PHASE = "files"
SETS = ("ca-certificates.trusted",)

CERTIFICATE_PATTERN = r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----"


class CaCertificates(Closed, frozen=True):
    trusted: list[str] = []
    """Certificates to trust, as PEM text."""
    remove_defaults: bool = False
    """Stop trusting the distribution's authorities. On Red Hat, an update of their package restores
    them."""

    def __post_init__(self) -> None:
        for text in self.trusted:
            if "-----BEGIN CERTIFICATE-----" not in text or "PRIVATE KEY-----" in text:
                raise ValueError("each item of trusted must be PEM certificates, without a key")
            if len(re.findall(CERTIFICATE_PATTERN, text)) != text.count(
                "-----BEGIN CERTIFICATE-----"
            ):
                raise ValueError("a certificate in trusted is cut short or garbled")


class Keys(Closed, frozen=True):
    ca_certificates: CaCertificates | None = None
    """The certificate authorities that the whole system trusts."""
