"""From a reference to its value."""

import json
import threading
from importlib import import_module

from ebc_core.net import secret_urls
from ebc_core.net.secret_stores.replies import Ask
from ebc_core.runtime.errors import Failure


class Secrets:
    """Reads each secret once, so that its fields are all of one version."""

    def __init__(self) -> None:
        self._values: dict[object, bytes] = {}
        self._locks: dict[object, threading.Lock] = {}

    def read(self, url: str, ask: Ask) -> bytes:
        """Make one attempt to get the secret, or the field of it that `?key=` names."""
        reference = secret_urls.parse(url)
        key = reference.options.pop("key", None)
        whole = (reference.scheme, reference.name, *sorted(reference.options.items()))
        module, _, function = secret_urls.STORES[reference.scheme].reader.partition(".")
        reader = getattr(import_module(f"{__package__}.{module}"), function)
        try:
            with self._locks.setdefault(whole, threading.Lock()):
                if whole not in self._values:
                    self._values[whole] = reader(reference, ask)
            return _field(self._values[whole], key) if key else self._values[whole]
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
