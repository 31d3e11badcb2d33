"""Google Compute Engine: the instance's user-data attribute."""

import os

from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure
from ebc_providers import platforms, provider

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ebc_providers.metadata import Endpoint

_HOST = "GCE_METADATA_HOST"
# Not metadata.google.internal: this early in a boot, a name may take minutes to resolve.
_ADDRESSES = ["169.254.169.254", "[fd20:ce::254]"]
_SERVICE = "the GCE metadata server"
_DESC = "GCE user data"


def user_data() -> "provider.Found":
    """Read the user-data attribute of a Google Compute Engine instance.

    The attribute user-data-encoding may say that it is base64.
    GCE_METADATA_HOST names another HOST:PORT, and skips the test for GCE.
    """
    if host := os.environ.get(_HOST):
        hosts = [host]
    elif platforms.running_on("gcp", _is_gce()) and platforms.may_use_default_address(_HOST):
        hosts = _ADDRESSES
    else:
        return None
    from ebc_providers import metadata

    return provider.decoded(metadata.fetch(_SERVICE, hosts, _ask), _DESC)


def _is_gce() -> bool:
    by_name = node.dmi("product_name") in ("Google Compute Engine", "Google")
    return by_name or node.dmi("product_serial").startswith("GoogleCloud-")


def _ask(endpoint: "Endpoint") -> bytes | None:
    if not (value := _attribute(endpoint, "user-data")):
        return None
    from ebc_core.userdata import properties

    return properties.unwrap(value, _attribute(endpoint, "user-data-encoding"), _DESC)


def _attribute(endpoint: "Endpoint", name: str) -> bytes | None:
    path = f"/computeMetadata/v1/instance/attributes/{name}"
    status, body = endpoint.request("GET", path, {"Metadata-Flavor": "Google"})
    if status not in (200, 404):
        refused = "it is turned off for this instance, or the request went through a proxy"
        cause = refused if status == 403 else "is this really GCE?"
        raise Failure(f"{_SERVICE} at {endpoint.name} gave HTTP {status} for {name}: {cause}")
    return body if status == 200 else None
