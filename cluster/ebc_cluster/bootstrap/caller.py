"""`ebc-cluster init`: the operator's end."""

import json
import socket
import ssl

from ebc_cluster.bootstrap import listener, mtls
from ebc_cluster.member import host_port, split_host_port
from ebc_core.runtime import log
from ebc_core.runtime.errors import BadUsage, Failure, sentence
from ebc_core.runtime.retry import Deadline, Transient, retry

_SILENCE = 60.0  # The server shows that it lives every ten seconds.


def call(target: str, token: str) -> str:
    """Ask a server to init, and follow it to its outcome."""
    try:
        host, port = split_host_port(target, listener.PORT)
        if not host.encode("idna") or not 0 < port < 65536:
            raise ValueError
    except ValueError:
        raise BadUsage("give the server as HOST:PORT, with IPv6 in brackets") from None
    name, context, deadline = host_port(host, port), mtls.context(token, "client"), Deadline()

    def connect() -> ssl.SSLSocket:
        try:
            return context.wrap_socket(socket.create_connection((host, port), deadline.cap(10)))
        except ssl.SSLCertVerificationError:
            raise Failure(
                f"{name} does not hold this token; check the token and the port"
            ) from None
        except OSError as error:
            raise Transient(sentence(error)) from None

    try:
        connection = retry(connect, name, deadline)
    except Transient as failure:
        raise Failure(
            f'{failure}; only a server with init = "operator" listens, until it is done'
        ) from None
    reason = "it closed the connection"
    try:
        with connection:
            connection.settimeout(_SILENCE)
            connection.sendall(listener.REQUEST)
            for line in map(json.loads, connection.makefile("rb")):
                if line.get("outcome") == "ok":
                    return str(line["message"])
                if "outcome" in line:
                    raise Failure(f"{name}: {line['message']}")
                if "progress" in line:
                    log.info(f"{name}: {line['progress']}")
    except (OSError, ValueError) as error:
        reason = sentence(error)
    raise Failure(f"lost {name} ({reason}); the init may go on, so call again to follow it")
