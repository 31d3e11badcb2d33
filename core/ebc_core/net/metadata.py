"""Describing a platform's metadata service, and asking it."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ebc_core.net.endpoint import Endpoint, with_scheme
from ebc_core.runtime import deadline, log, node, offline
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient, retry

URL_VARIABLE = "EARLY_BOOT_CONFIG_METADATA_URL"
LINK_LOCAL = "169.254.169.254"
LINK_LOCAL_IPV6 = "[fe80::a9fe:a9fe]"

# HOST[:PORT], a base URL, or a Unix socket's path. A function finds one anew for each attempt, and
# raises Unreachable until it can.
Address = str | Callable[[], str]
Headers = Mapping[str, str]
_patience: list[float] = []  # In `optional`, and until a service has answered.


@contextmanager
def optional(seconds: float, reason: str) -> Iterator[None]:
    """End the block with a warning if the first service that it asks gives no answer in time."""
    _patience.append(seconds)
    try:
        yield
    except _Silent as silent:
        log.warn(f"{reason}: {silent}")
    finally:
        _patience.clear()


class _Silent(Exception):
    """An optional service gave no answer. It is no Failure, so only `optional` catches it."""


class Token(NamedTuple):
    """A token that is fetched with a PUT, and sent with each later request."""

    path: str
    request_headers: Headers
    sent_as: str
    causes: Mapping[int, str] = {}  # What a refusal of the PUT means.
    silence: str = ""  # What no reply to the PUT may mean.
    optional: bool = False  # Whether to go on without one where the service offers none.


class Service(NamedTuple):
    """A status that is not listed here is a failure, except that 429 and 5xx mean "not yet"."""

    name: str  # As in "waiting for NAME at ADDRESS".
    addresses: Sequence[Address] = (LINK_LOCAL,)
    headers: Mapping[str, str] = {}
    token: Token | None = None
    none: Sequence[int] = (204, 404)
    not_yet: Sequence[int] = ()
    causes: Mapping[int, str] = {}  # What a failure's status means.
    variable: str = ""  # The platform's own variable for another address, which wins over ours.
    low_port: bool = False  # Whether requests must come from a port below 1024.

    def session(self, seconds: float | None = None) -> "Session | None":
        """Return a session or, with the reason logged, None if the service must not be asked."""
        if offline.is_on():
            sockets = [each for each in self.addresses if str(each).startswith("/")]
            if sockets := [each for each in sockets if os.path.exists(node.path(str(each)))]:
                return Session(self, sockets, seconds)
            offline.skips(self.name)
            return None
        if own := os.environ.get(self.variable):
            # These variables name a host, and a path in them has never counted.
            return Session(self, ["/".join(with_scheme(own).split("/")[:3])], seconds)
        if url := os.environ.get(URL_VARIABLE):
            return Session(self, [with_scheme(url)], seconds)
        # A socket's path is inside the root, so it is never this machine's.
        if usable := [a for a in self.addresses if node.is_live() or str(a).startswith("/")]:
            return Session(self, usable, seconds)
        variable = self.variable or URL_VARIABLE
        log.info(f"no data: no default address is contacted under --root; set {variable} to one")
        return None


class _Request(NamedTuple):
    method: str
    path: str
    headers: Headers
    body: Callable[[], bytes] | None
    none: Sequence[int]
    not_yet: Sequence[int] = ()


class Session:
    """Requests that share a deadline, a token, and the address that answered first."""

    def __init__(
        self, service: Service, addresses: Sequence[Address], seconds: float | None = None
    ) -> None:
        self.name, self._none = service.name, service.none
        self._conversations = [_Conversation(service, address, seconds) for address in addresses]

    def get(self, path: str, headers: Headers | None = None) -> bytes | None:
        """An item, or None if the service says that there is none."""
        return self._ask(_Request("GET", path, headers or {}, None, self._none))

    def wait_for(self, path: str) -> bytes:
        """Return an item that every machine has. An address that denies it is asked again."""
        return self._ask(_Request("GET", path, {}, None, none=(), not_yet=[404])) or b""

    def send(self, method: str, path: str, body: Callable[[], bytes], headers: Headers) -> None:
        """Tell the service something, made anew for each attempt. Any 2xx is a success."""
        self._ask(_Request(method, path, headers, body, none=range(201, 300)))

    def _ask(self, request: _Request) -> bytes | None:
        if not _patience:
            return self._ask_everywhere(request)
        try:
            with deadline.at_most(_patience.pop()):
                return self._ask_everywhere(request)
        except Failure as failure:
            raise _Silent(failure) from None

    def _ask_everywhere(self, request: _Request) -> bytes | None:
        """Ask at every address at once. The first final answer counts."""
        if len(self._conversations) == 1:
            return self._conversations[0].ask(request)
        outcomes: list[tuple[_Conversation, bytes | Failure | None]] = []
        settled = threading.Semaphore(0)

        def ask(conversation: _Conversation) -> None:
            try:
                outcomes.append((conversation, conversation.ask(request)))
            except Failure as failure:
                outcomes.append((conversation, failure))
            finally:
                settled.release()

        for conversation in self._conversations:
            threading.Thread(target=ask, args=[conversation], daemon=True).start()
        for _ in self._conversations:
            settled.acquire()
            for winner, outcome in outcomes:
                if not isinstance(outcome, Transient):
                    for loser in set(self._conversations) - {winner}:
                        loser.deadline.cancel()
                    self._conversations = [winner]
                    if isinstance(outcome, Failure):
                        raise outcome
                    return outcome
        reasons = "; ".join(str(outcome) for _, outcome in outcomes)
        raise Transient(reasons or f"{self.name} could not be asked")


class _Conversation:
    """The requests to one address, and the token that it has given."""

    def __init__(self, service: Service, address: Address, seconds: float | None) -> None:
        self.deadline = Deadline(seconds)
        self._service, self._address = service, address
        self._endpoints: dict[str, Endpoint] = {}
        self._answering: Endpoint | None = None
        self._token_header: Headers | None = None
        self._what = service.name
        if isinstance(address, str):
            self._what += f" at {self._endpoint().name}"

    def ask(self, request: _Request) -> bytes | None:
        return retry(lambda: self._attempt(request), self._what, self.deadline)

    def _endpoint(self) -> Endpoint:
        if self._answering:
            return self._answering
        url = self._address if isinstance(self._address, str) else self._address()
        if url not in self._endpoints:
            self._endpoints[url] = Endpoint(url, self.deadline, self._service.low_port)
        return self._endpoints[url]

    def _attempt(self, request: _Request) -> bytes | None:
        sent = request.body() if request.body else None
        service, endpoint = self._service, self._endpoint()
        if self._token_header is None:
            self._token_header = self._new_token(endpoint, service.token) if service.token else {}
        headers = {**service.headers, **self._token_header, **request.headers}
        status, body = endpoint.request(request.method, request.path, headers, sent)
        if status == 200:
            self._answering = endpoint
            return body
        if status in request.none:
            return None
        if status == 401 and service.token:
            self._token_header = None
            raise Transient("HTTP 401: the token was not accepted")
        if status in (*service.not_yet, *request.not_yet):
            raise Transient(f"HTTP {status} for {request.method} {request.path}")
        raise self._refusal(endpoint, status, request.path, service.causes)

    def _new_token(self, endpoint: Endpoint, token: Token) -> Headers:
        status, body = endpoint.request(
            "PUT", token.path, token.request_headers, silence=token.silence
        )
        if status == 401:
            raise Transient("HTTP 401 for the token")
        if status == 200 and re.fullmatch(rb"[!-~]+", body.strip()):
            return {token.sent_as: body.strip().decode()}
        if token.optional and status in (403, 404, 405):
            return {}
        raise self._refusal(endpoint, status, "the token", token.causes)

    def _refusal(
        self, endpoint: Endpoint, status: int, item: str, causes: Mapping[int, str]
    ) -> Failure:
        name = self._service.name
        cause = causes.get(status, f"is this really {name}?")
        return Failure(f"{name} at {endpoint.name} gave HTTP {status} for {item}: {cause}")
