"""Whether the cluster's API answers, which is all that a worker can know of it."""

import ssl

from ebc_core.net import http
from ebc_core.runtime.deadline import Deadline

_TIMEOUT = 3.0


def answers(host: str, port: int) -> bool:
    """A load balancer with nothing behind it accepts a connection too, but hangs up or stalls."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE  # Nothing is sent or trusted.
    try:
        plain = http.connect(host, port, Deadline(_TIMEOUT).remaining)
    except (OSError, UnicodeError):
        return False
    try:
        context.wrap_socket(plain, server_hostname=host).close()
    except (ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError, TimeoutError, UnicodeError):
        return False
    except OSError:
        pass  # Something is there, though it does not speak TLS as we do.
    return True
