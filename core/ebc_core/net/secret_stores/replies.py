"""What the stores share: asking over HTTP, and reading a reply without ever showing it."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient

_Kind = TypeVar("_Kind")


class Reply(NamedTuple):
    status: int
    body: bytes

    def find(self, *keys: str) -> Any:
        """Return the value at these keys of the JSON body, or None."""
        try:
            value = json.loads(self.body)
            for key in keys:
                value = value[key]
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        return value

    def field(self, kind: type[_Kind], *keys: str) -> _Kind:
        if not isinstance(value := self.find(*keys), kind):
            raise Failure(f"the reply has no {'.'.join(keys)}; is this really the store?")
        return value

    def code(self, *keys: str) -> str:
        """Return the store's own word for an error, or else the status."""
        found = re.search(r"(?:^|#)([A-Z][A-Za-z_]{2,60})\Z", str(self.find(*keys) or ""))
        return found[1] if found else f"HTTP {self.status}"


class Ask(Protocol):
    """One request: a POST if it has a body. It raises Transient if the server is down or busy."""

    def __call__(
        self, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply: ...


def denied(code: str, remedy: str) -> Transient:
    """Return the error for a refusal. It is retried, since a new grant takes minutes to work."""
    return Transient(f"access is denied ({code}); {remedy}")


def missing(permission: str) -> Failure:
    return Failure(f"there is no such secret or version; create it. Reading it needs {permission}")
