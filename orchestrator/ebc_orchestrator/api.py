"""Delivery to Bottlerocket's API. Another service commits the transaction later."""

import http.client
import json
import socket
from collections.abc import Iterator, Sequence
from contextlib import closing

from ebc_core.net.http import make_strict, read_body
from ebc_core.runtime import log
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.validation import OUR_TABLES
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, lookup


def send(socket_path: str, layers: Sequence[Layer], merged: Table) -> None:
    for layer in layers:
        settings = {key: value for key, value in layer.settings.items() if key not in OUR_TABLES}
        if not settings:
            continue
        settings = _with_allowed(settings, merged)
        try:
            status, body = _patch(socket_path, json.dumps(settings).encode())
        except (OSError, http.client.HTTPException) as error:
            unreadable = "the reply is cut short, or is not HTTP"
            reason = describe_error(error) if isinstance(error, OSError) else unreadable
            raise Failure(
                f"cannot send {layer.name} to the API at {socket_path}: {reason}"
            ) from None
        if not 200 <= status < 300:
            raise Failure(
                f"the API refused {layer.name} ({layer.desc}) with HTTP {status}: "
                f"{_hide_values(body, settings)}; nothing was committed"
            )
        log.info(f"sent {layer.name} to the API")


def _with_allowed(settings: Table, merged: Table) -> Table:
    """Bottlerocket blocks a module that has no `allowed`, where our default is to allow it."""
    modules = lookup(settings, "kernel", "modules")
    if not isinstance(modules, dict):
        return settings
    completed = dict(modules)
    for name, module in modules.items():
        if isinstance(module, dict) and module.get("allowed") is None:
            # From the merged settings, so that this does not lift another layer's ban.
            allowed = lookup(merged, "kernel", "modules", name, "allowed") is not False
            completed[name] = module | {"allowed": allowed}
    return settings | {"kernel": settings["kernel"] | {"modules": completed}}


def _patch(socket_path: str, body: bytes) -> tuple[int, str]:
    with closing(http.client.HTTPConnection("localhost")) as connection:
        deadline = Deadline()
        make_strict(connection, deadline.remaining)
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(deadline.seconds)
        connection.sock.connect(socket_path)
        headers = {"Content-Type": "application/json"}
        connection.request("PATCH", "/settings?tx=bottlerocket-launch", body, headers)
        reply = connection.getresponse()
        return reply.status, read_body(reply, 1 << 22).decode(errors="replace").strip()


def _hide_values(body: str, settings: object) -> str:
    """The API quotes a value that it refuses. Very short values stay, or plain words would go."""
    for value in sorted(set(_strings(settings)), key=len, reverse=True):
        if len(value) > 3:
            body = body.replace(value, "***").replace(json.dumps(value)[1:-1], "***")
    return body[:1000]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif not isinstance(value, bool):
        yield str(value)
