"""Whether the cluster's API answers, which is all that a worker can know of it."""

import socket
import ssl

_PATIENCE = 3.0


def answers(host: str, port: int) -> bool:
    """A load balancer with nothing behind it accepts a connection too, but then hangs up."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE  # Nothing is sent or trusted.
    try:
        plain = socket.create_connection((host, port), _PATIENCE)
    except (OSError, UnicodeError):
        return False
    try:
        context.wrap_socket(plain, server_hostname=host).close()
    except (ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError):
        return False
    except OSError:
        pass  # Something is there, though it does not speak TLS as we do.
    return True
