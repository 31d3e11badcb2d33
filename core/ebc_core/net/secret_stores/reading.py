"""From a reference to its value."""

import json
from importlib import import_module

from ebc_core.net import secret_urls
from ebc_core.net.secret_stores.replies import Ask
from ebc_core.runtime.errors import Failure


def read(url: str, ask: Ask) -> bytes:
    """Make one attempt to get the secret, or the field of it that `?key=` names."""
    reference = secret_urls.parse(url)
    module, _, function = secret_urls.STORES[reference.scheme].reader.partition(".")
    try:
        value: bytes = getattr(import_module(f"{__package__}.{module}"), function)(reference, ask)
        return _field(value, reference.options["key"]) if "key" in reference.options else value
    except (ValueError, RecursionError):  # Their messages may quote the value.
        raise Failure("the secret is not valid text or base64") from None


def _field(document: bytes, key: str) -> bytes:
    try:
        fields = json.loads(document, parse_float=str)  # The PIN 1.10 is not 1.1.
    except ValueError:
        fields = None
    if not isinstance(fields, dict):
        raise Failure("the secret is not a JSON object, so it has no fields; remove ?key=")
    if (value := fields.get(key)) is None:
        raise Failure(f"the secret has no field {key}")
    return (value if isinstance(value, str) else json.dumps(json.loads(document)[key])).encode()
