"""Whether a TLS server answers, which a node can tell without any of the cluster's keys."""

import ipaddress
import ssl
from contextlib import suppress

from ebc_core.net import http
from ebc_core.runtime import node
from ebc_core.runtime.deadline import Deadline

_TIMEOUT = 3.0


def greeting(host: str, port: int) -> bytes | None:
    """Return the server's certificate in DER, b"" if it shows none, or None if nothing answers.

    A load balancer with nothing behind it accepts a connection too, but hangs up or stalls.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE  # Nothing is sent or trusted.
    try:
        plain = http.connect(host, port, Deadline(_TIMEOUT).remaining)
    except (OSError, UnicodeError):
        return None
    try:
        with context.wrap_socket(plain, server_hostname=host) as secure:
            return secure.getpeercert(binary_form=True) or b""
    except (ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionError, TimeoutError, UnicodeError):
        return None
    except OSError:
        return b""  # Something is there, though it does not speak TLS as we do.


def answers(host: str, port: int) -> bool:
    return greeting(host, port) is not None


def may_guess_port(address: str) -> bool:
    """Tell whether a usual port of this address may be tried. Under --root, only on loopback."""
    with suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback or node.is_live()
    return False
