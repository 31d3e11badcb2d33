"""What to download, and how. These records are cheap to import, unlike the client."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# The schemes of `secret_urls`, which a boot without secrets does not load.
SECRET_STORES = (
    *("aws-secretsmanager", "aws-ssm", "gcp-secretmanager", "azure-keyvault"),
    *("vault", "credential"),
)


def is_secret(url: str) -> bool:
    """Tell whether this is a reference to a secret, which only the machine itself can read."""
    scheme, colon, _ = url[:100].lstrip().partition(":")
    return bool(colon) and scheme.lower() in SECRET_STORES


class Resource(NamedTuple):
    """Content at an http, https, s3, gs or data URL. The hash covers the decompressed bytes."""

    source: str = "data:,"
    hash: str | None = None
    compression: str = ""
    headers: Mapping[str, str] = {}

    def as_setting(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value}


class FetchOptions(NamedTuple):
    """The values of `provision.fetch`. None means that one is not set."""

    http_proxy: str | None = None
    https_proxy: str | None = None
    no_proxy: Sequence[str] = ()
    ca_certificates: Sequence[str | Resource] = ()
    response_timeout: float | None = None
    total_timeout: float | None = None

    def as_setting(self) -> dict[str, Any]:
        authorities = [c if isinstance(c, str) else c.as_setting() for c in self.ca_certificates]
        values = self._replace(no_proxy=list(self.no_proxy))._asdict()
        values["ca_certificates"] = authorities
        return {key.replace("_", "-"): v for key, v in values.items() if v not in (None, [])}
