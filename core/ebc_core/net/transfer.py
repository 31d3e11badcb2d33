"""One download's deadlines and progress, and which network errors are worth another attempt."""

import http.client
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.runtime.retry import Transient, Unreachable

_LONGEST_STALL = 60.0
_NOT_YET_VALID = 9  # OpenSSL's code. Our clock may be about to be set.


class Transfer:
    """A reply's body as a stream, which raises an error if it is cut short. It spans retries."""

    def __init__(self, deadline: Deadline, extend: bool, total: float | None) -> None:
        self._deadline, self._extend, self._total = deadline, extend, total
        self._started = time.monotonic()
        self._reply: http.client.HTTPResponse | None = None
        self._received = self._furthest = 0
        self._reply_due = self._started

    def expect_reply(self, seconds: float) -> None:
        """A request begins, and the headers of its reply must be whole in this time."""
        self._reply, self._reply_due = None, time.monotonic() + seconds

    def start(self, reply: http.client.HTTPResponse) -> None:
        self._reply, self._received = reply, 0

    def seconds_left(self) -> float:
        """How long the next wait for the server may take."""
        seconds = _LONGEST_STALL if self._reply else self._reply_due - time.monotonic()
        if self._total:
            if (left := self._started + self._total - time.monotonic()) <= 0:
                raise Failure(f"it did not arrive within the total timeout of {self._total:g} s")
            seconds = min(seconds, left)
        return min(seconds, self._deadline.remaining())

    def progress(self) -> str:
        if not (reply := self._reply):
            return ""
        whole = f" of {(self._received + reply.length) / 2**20:.1f}" if reply.length else ""
        return f"{self._received / 2**20:.1f}{whole} MiB received"

    def read(self, size: int) -> bytes:
        """As many bytes as asked for, unless the body ends; gzip relies on that."""
        assert self._reply
        data = bytearray()
        with network_errors():
            while len(data) < size and self._reply.length != 0 and not self._reply.isclosed():
                data += (chunk := self._reply.read1(size - len(data)))
                self._received += len(chunk)
                # Bytes that an earlier attempt got are no progress: a server may always stop there.
                if self._extend and self._received > self._furthest:
                    self._furthest = self._received
                    self._deadline.restart()
            if len(data) < size and self._reply.length:
                raise http.client.IncompleteRead(b"")
        return bytes(data)


@contextmanager
def network_errors() -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        reason = f"its TLS certificate is not trusted ({error.verify_message.rstrip('.')})"
        if error.verify_code == _NOT_YET_VALID:
            raise Transient(f"{reason}; is this machine's clock right?") from None
        raise Failure(
            f"{reason}; give its CA in ignition.security.tls or provision.fetch.ca-certificates"
        ) from None
    except TimeoutError:
        raise Transient("no reply in time") from None
    except (ConnectionResetError, http.client.HTTPException):
        raise Transient("the reply is cut short, or not HTTP") from None
    except ssl.SSLError as error:
        raise Transient(f"TLS failed ({error.reason})") from None
    except OSError as error:
        # This text is all that http.client tells of a proxy's answer to CONNECT.
        status = str(error).removeprefix("Tunnel connection failed: ")[:3]
        if not status.isdigit():
            raise Unreachable(describe_error(error)) from None
        final = status < "500" and status not in ("408", "429")
        raise (Failure if final else Transient)(f"the proxy answers HTTP {status}") from None
