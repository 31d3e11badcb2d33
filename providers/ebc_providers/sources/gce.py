"""Google Compute Engine: the instance's user-data attribute."""

import os

from ebc_core.runtime.errors import Failure
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import metadata
from ebc_providers.framework.metadata import Endpoint
from ebc_providers.framework.results import Found, from_bytes

_HOST = "GCE_METADATA_HOST"
# Not metadata.google.internal: this early in a boot, a name may take minutes to resolve.
_ADDRESSES = ["169.254.169.254", "[fd20:ce::254]"]
_SERVICE = "the GCE metadata server"
_DESC = "GCE user data"


def user_data() -> Found | None:
    """Read the user-data attribute of a Google Compute Engine instance.

    The attribute user-data-encoding may say that it is base64.
    GCE_METADATA_HOST names another HOST:PORT, and skips the test for GCE.
    """
    if host := os.environ.get(_HOST):
        hosts = [host]
    elif not (hosts := metadata.default_addresses(_ADDRESSES, _HOST)):
        return None
    return from_bytes(metadata.fetch(_SERVICE, hosts, _ask), _DESC)


def _ask(endpoint: Endpoint) -> bytes | None:
    if not (value := _attribute(endpoint, "user-data")):
        return None
    return properties.unwrap(value, _attribute(endpoint, "user-data-encoding"), _DESC)


def _attribute(endpoint: Endpoint, name: str) -> bytes | None:
    path = f"/computeMetadata/v1/instance/attributes/{name}"
    status, body = endpoint.request("GET", path, {"Metadata-Flavor": "Google"})
    if status not in (200, 404):
        refused = "it is turned off for this instance, or the request went through a proxy"
        cause = refused if status == 403 else "is this really GCE?"
        raise Failure(f"{_SERVICE} at {endpoint.name} gave HTTP {status} for {name}: {cause}")
    return body if status == 200 else None
