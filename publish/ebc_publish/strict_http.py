"""Holding the vendors' libraries to whole replies, and to --timeout.

boto3, Google's client and pyvmomi all sit on `http.client`, which takes a reply cut inside its
headers for an empty success, and starts its timeout again at each byte. They share no setting for
either, and they make their own connections, so the class itself is changed for this process.
"""

import functools
from collections.abc import Callable
from http.client import HTTPConnection
from typing import Any

from ebc_core.net.http import make_strict
from ebc_core.runtime import node
from ebc_core.runtime.deadline import Deadline


@functools.cache
def enforce() -> None:
    # Each of these starts a wait: for the proxy, for the connection, and for the whole reply.
    for name in ("set_tunnel", "putrequest", "getresponse"):
        setattr(HTTPConnection, name, _with_deadline(getattr(HTTPConnection, name)))


def _with_deadline(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def start_waiting(connection: HTTPConnection, *arguments: Any, **options: Any) -> Any:
        seconds = node.timeout()
        if isinstance(connection.timeout, int | float):
            seconds = min(seconds, connection.timeout)  # A search for credentials gives up sooner.
        make_strict(connection, Deadline(seconds).remaining)
        return method(connection, *arguments, **options)

    return start_waiting
