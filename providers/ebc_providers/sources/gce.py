"""Google Compute Engine: the instance's user-data attribute."""

from ebc_core.userdata.envelopes import properties
from ebc_providers.framework.metadata import LINK_LOCAL, Service
from ebc_providers.framework.results import Found, from_bytes

_SERVICE = Service(
    "the GCE metadata server",
    # Not metadata.google.internal: this early in a boot, a name may take minutes to resolve.
    [LINK_LOCAL, "[fd20:ce::254]"],
    headers={"Metadata-Flavor": "Google"},
    none=[404],
    causes={403: "it is turned off for this instance, or the request went through a proxy"},
    variable="GCE_METADATA_HOST",
)
_INSTANCE = "/computeMetadata/v1/instance"
_DESC = "GCE user data"


def user_data() -> Found | None:
    """Read the user-data attribute of a Google Compute Engine instance.

    The attribute user-data-encoding may say that it is base64.
    GCE_METADATA_HOST names another HOST:PORT, and skips the test for GCE.
    """
    if not (session := _SERVICE.session()):
        return None
    if data := session.get(f"{_INSTANCE}/attributes/user-data"):
        encoding = session.get(f"{_INSTANCE}/attributes/user-data-encoding")
        data = properties.unwrap(data, encoding, _DESC)
    return from_bytes(data, _DESC)
