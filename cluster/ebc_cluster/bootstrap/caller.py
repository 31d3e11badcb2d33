"""`ebc-cluster init`: the operator's end."""

import ssl

import msgspec

from ebc_cluster.bootstrap import messages, mtls
from ebc_cluster.host.member import host_port, split_host_port
from ebc_core.net import http
from ebc_core.runtime import log
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import BadUsage, Failure, describe_error
from ebc_core.runtime.retry import Transient, retry

_LONGEST_SILENCE = 60.0  # The server shows that it lives every ten seconds.


class _Line(msgspec.Struct):
    progress: str | None = None
    outcome: str | None = None
    message: str = ""


def call(target: str, token: str) -> str:
    """Ask a server to init, and follow it to its outcome."""
    try:
        host, port = split_host_port(target, messages.PORT)
        if not host.encode("idna") or not 0 < port < 65536:
            raise ValueError
    except ValueError:
        raise BadUsage("give the server as HOST:PORT, with IPv6 in brackets") from None
    name, context, deadline = host_port(host, port), mtls.context(token, "client"), Deadline()

    def connect() -> ssl.SSLSocket:
        try:
            return context.wrap_socket(
                http.connect(host, port, Deadline(deadline.cap(10)).remaining)
            )
        except ssl.SSLCertVerificationError:
            raise Failure(
                f"{name} does not hold this token; check the token and the port"
            ) from None
        except OSError as error:
            raise Transient(describe_error(error)) from None

    try:
        connection = retry(connect, name, deadline)
    except Transient as failure:
        raise Failure(
            f'{failure}; only a server with init = "operator" listens, until it is done'
        ) from None
    reason = ""
    try:
        with connection:
            connection.sendall(messages.REQUEST)
            for text in messages.lines(connection, _LONGEST_SILENCE):
                line = msgspec.json.decode(text, type=_Line)
                if line.outcome == "ok":
                    return line.message
                if line.outcome:
                    raise Failure(f"{name}: {line.message}")
                if line.progress:
                    log.info(f"{name}: {line.progress}")
    except OSError as error:
        reason = describe_error(error)
    except (ValueError, msgspec.DecodeError, RecursionError):
        reason = "it sent a message that cannot be read"
    raise Failure(f"lost {name} ({reason}); the init may go on, so call again to follow it")
