"""Importing the vendors' libraries, silencing their logs, and putting their errors in words."""

import logging
import re
import ssl
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure, missing_library

# A URL's query, its login, and all from the first header that holds a credential.
_SECRETS = r"(?i)\?\S+|(?<=://)[^/\s]*@|\b(?:authorization|x-amz-security-token|cookie)['\"]?:.*"


@contextmanager
def importing(feature: str, library: str, extra: str | None) -> Iterator[None]:
    """Around the import of a module that needs `library`."""
    # The libraries log whole URLs, and say again in their own words what we report.
    logging.disable()
    warnings.simplefilter("ignore")
    try:
        yield
    except ImportError:
        raise missing_library(feature, library, extra) from None


def connect_timeout() -> float:
    """The seconds that a server may take to accept a connection."""
    return min(node.timeout(), 10)


def quoted(message: object) -> str:
    """Another program's words, on one line and without the secrets of a request that it quotes."""
    return re.sub(_SECRETS, "", " ".join(str(message).split()))[:400].rstrip(". ")


def unreachable(server: str, error: BaseException, trust: str) -> Failure:
    """Why a connection failed. `trust` says how to accept a private CA."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    reason = "the connection broke, or the reply was not understood"
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            why = quoted(cause.verify_message)
            return Failure(f"the TLS certificate of {server} is not trusted ({why}); {trust}")
        if isinstance(cause, ssl.SSLError):
            reason = f"TLS failed ({cause.reason})"
        elif isinstance(cause, TimeoutError):
            reason = "no reply in time"
        elif isinstance(cause, OSError) and isinstance(cause.strerror, str):
            reason = cause.strerror
    proxied = any("Proxy" in type(cause).__name__ for cause in causes)
    route = " through the proxy in the environment" if proxied else ""
    return Failure(f"cannot reach {server}{route}: {reason}; check the address and the network")
