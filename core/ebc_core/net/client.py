"""Downloads over http and https, from buckets, and from the stores of secrets.

This is `http.client` because `requests` and urllib3 rewrite a URL's escapes and dot segments,
which can break a signature.
"""

import base64
import http.client
import io
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin

from ebc_core import __version__
from ebc_core.net import proxies, refusals, resource
from ebc_core.net.buckets import Buckets, Request
from ebc_core.net.http import make_strict, read_body
from ebc_core.net.options import FetchOptions, Resource, is_secret
from ebc_core.net.refusals import Refused
from ebc_core.net.transfer import Transfer, network_errors
from ebc_core.runtime import limits, log, node
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient, Unreachable, retry

if TYPE_CHECKING:
    from ebc_core.net.secret_stores.reading import Secrets

_Result = TypeVar("_Result")
_REDIRECTS = 10
_UNESCAPED = "".join(map(chr, range(33, 127)))


class Client:
    """Downloads with the proxies, CAs and timeouts of one `provision.fetch` table."""

    def __init__(
        self, options: FetchOptions, accept: str | None = None, caller_verifies: bool = False
    ) -> None:
        """With allowed signers a download needs a hash, unless the caller verifies it otherwise."""
        self._options = options
        self._needs_hash = not caller_verifies and node.takes_only_signed()
        self._headers = {"User-Agent": f"early-boot-config/{__version__}"}
        if accept:
            self._headers["Accept"] = accept
        self._context: ssl.SSLContext | None = None
        self._lock = threading.Lock()
        self._buckets = Buckets()
        self._secrets: Secrets | None = None

    def read(self, wanted: Resource, budget: Budget, deadline: Deadline) -> bytes:
        """A small resource, whole, within the deadline."""
        room = budget.room

        def consume(chunks: Iterator[bytes]) -> bytes:
            budget.room = room  # A broken attempt is not charged.
            return resource.joined(chunks, budget)

        return self.stream(wanted, consume, deadline, extend=False)

    def stream(
        self,
        wanted: Resource,
        consume: Callable[[Iterator[bytes]], _Result],
        deadline: Deadline,
        extend: bool = True,
    ) -> _Result:
        """Hand the content to `consume`, anew for each attempt. Progress extends the deadline."""
        name = resource.shown(wanted.source)
        body = Transfer(deadline, extend, self._options.total_timeout)

        def attempt() -> _Result:
            if fact := resource.unfilled_fact(wanted.source):
                raise Failure(f"{fact} is not known here; see `early-boot-config show platform`")
            if is_secret(wanted.source):
                value = self._secret(wanted.source, deadline, body)
                return consume(resource.unpacked(io.BytesIO(value), wanted))
            if self._needs_hash and not wanted.hash:
                raise Failure(f"it has no hash, which {node.ALLOWED_SIGNERS} asks of a download")
            with self._reply(wanted, deadline, body) as reply:
                body.start(reply)
                return consume(resource.unpacked(body, wanted))

        try:
            return retry(attempt, name, deadline, body.progress)
        except Refused as refused:
            raise Refused(f"{name}: {refused}", refused.status) from None
        except Failure as failure:
            named = isinstance(failure, Transient)
            raise Failure(str(failure) if named else f"{name}: {failure}") from None

    def post(self, url: str, headers: Mapping[str, str], body: bytes, deadline: Deadline) -> None:
        """Make one POST. No redirect is followed, since it would get the headers."""
        transfer = Transfer(deadline, False, None)
        with self._request(url, headers, body, False, deadline, transfer) as reply:
            if reply.status in (408, 429) or reply.status >= 500:
                raise Transient(f"HTTP {reply.status}")
            if reply.status >= 300:
                raise Refused(f"HTTP {reply.status}", reply.status)

    @contextmanager
    def _reply(
        self, wanted: Resource, deadline: Deadline, body: Transfer
    ) -> Iterator[http.client.HTTPResponse]:
        source = wanted.source.strip()
        in_bucket = resource.is_in_bucket(source)
        url, credentials, region = self._buckets.request(source) if in_bucket else Request(source)
        headers = {**wanted.headers, **credentials}
        for _ in range(_REDIRECTS + 1):
            with self._request(url, headers, None, bool(credentials), deadline, body) as reply:
                if reply.status in (200, 204):
                    yield reply
                    return
                with network_errors():
                    error_body = reply.read(4096) if reply.status >= 400 else b""
            if reply.status in (408, 429) or reply.status >= 500:
                raise Transient(f"HTTP {reply.status}")
            if in_bucket and self._buckets.learn_region(
                source, region, reply.headers["X-Amz-Bucket-Region"]
            ):
                raise Unreachable("the bucket is in another region")
            if in_bucket and reply.status in (401, 403):
                advice = self._buckets.advice(source)
                answer = refusals.answer(reply.status, error_body)
                raise Refused(f"{answer}; {advice}", reply.status)
            if reply.status not in (301, 302, 303, 307, 308) or not reply.headers["Location"]:
                raise Refused(refusals.explain(url, reply.status, error_body), reply.status)
            was_secure = url[:6].lower() == "https:"
            url, headers = _redirected(url, reply.headers["Location"]), {}
            if was_secure and url[:5].lower() == "http:" and not wanted.hash:
                raise Failure("it redirects from https to plain http; give a hash, or another URL")
        raise Failure(f"it redirects more than {_REDIRECTS} times")

    def _secret(self, source: str, deadline: Deadline, transfer: Transfer) -> bytes:
        """Return a secret's value. No redirect is followed, since it would get our credentials."""
        from ebc_core.net.secret_stores import reading, replies  # Most boots have no secret.

        def ask(url: str, headers: Mapping[str, str], body: bytes | None = None) -> replies.Reply:
            with self._request(url, headers, body, True, deadline, transfer) as reply:
                if reply.status in (408, 412, 429) or reply.status >= 500:
                    raise Transient(f"HTTP {reply.status}")
                with network_errors():
                    answer = read_body(reply, limits.USER_DATA)
            if len(answer) > limits.USER_DATA:
                raise Failure(limits.TOO_LARGE)
            return replies.Reply(reply.status, answer)

        with self._lock:
            self._secrets = self._secrets or reading.Secrets()
        return self._secrets.read(source, ask)

    @contextmanager
    def _request(
        self,
        url: str,
        headers: Mapping[str, str],
        sent: bytes | None,
        has_credentials: bool,
        deadline: Deadline,
        transfer: Transfer,
    ) -> Iterator[http.client.HTTPResponse]:
        """Make one GET or, if there is something to send, one POST."""
        # Over plain http, a proxy would see the credentials.
        direct = has_credentials and not url.startswith("https:")
        parts = resource.split(url)
        proxy = None if direct else proxies.choose(self._options, parts)
        connection, target, route_headers = self._route(parts, proxy, deadline)
        proxy_tls = self._tls(deadline) if proxy and proxy.scheme == "https" else None
        with closing(connection):
            with network_errors():
                timeout = self._options.response_timeout
                transfer.expect_reply(10 if timeout is None else timeout or deadline.seconds)
                make_strict(connection, transfer.seconds_left)
                if proxy_tls:
                    from ebc_core.net import tls_proxy  # Few proxies need it.

                    tls_proxy.encrypt_first_hop(connection, proxy_tls)
                fields = {name.lower(): v for name, v in {**route_headers, **headers}.items()}
                encoded = {name.title(): v.strip().encode() for name, v in fields.items()}
                connection.request("GET" if sent is None else "POST", target, sent, encoded)
                reply = connection.getresponse()
            # The path of a webhook is often its password.
            origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            asked = f"GET {origin}{parts.path}" if sent is None else f"POST {origin}"
            log.trace(f"{asked}: HTTP {reply.status}")
            with reply:
                yield reply

    def _route(
        self, url: SplitResult, proxy: SplitResult | None, deadline: Deadline
    ) -> tuple[http.client.HTTPConnection, str, dict[str, str]]:
        """A connection, the request target for it, and the headers that the route implies."""
        host, port = _address(url)
        target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), _UNESCAPED)
        headers = self._headers | _basic(url, "Authorization")
        proxy_login = _basic(proxy, "Proxy-Authorization") if proxy else {}
        if url.scheme == "https":
            context = self._tls(deadline)
            secure = http.client.HTTPSConnection(*_address(proxy or url), context=context)
            if proxy:
                secure.set_tunnel(host, port, proxy_login)
            return secure, target, headers
        if proxy:
            authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if url.port else "")
            target = f"http://{authority}{target}"
        return http.client.HTTPConnection(*_address(proxy or url)), target, headers | proxy_login

    def _tls(self, deadline: Deadline) -> ssl.SSLContext:
        with self._lock:
            if self._context is None:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                context.load_default_certs()
                for bundle in self._bundles(deadline):
                    try:
                        context.load_verify_locations(cadata=bundle.decode("ascii", "ignore"))
                    except (ssl.SSLError, ValueError):
                        raise Failure("one of the CA certificates is not valid PEM") from None
                self._context = context
            return self._context

    def _bundles(self, deadline: Deadline) -> Iterator[bytes]:
        """The added CAs. One that is downloaded itself is checked against those before it."""
        earlier: list[str] = []
        for each in self._options.ca_certificates:
            if isinstance(each, str):
                bundle = each.encode()
            elif resource.is_inline(each.source):
                bundle = resource.inline(each, Budget())
            else:
                client = Client(self._options._replace(ca_certificates=earlier))
                bundle = client.read(each, Budget(), deadline)
            earlier.append(bundle.decode(errors="replace"))
            yield bundle


def _address(url: SplitResult) -> tuple[str, int]:
    return (url.hostname or "").encode("idna").decode(), url.port or proxies.PORTS[url.scheme]


def _basic(url: SplitResult, header: str) -> dict[str, str]:
    if url.username is None:
        return {}
    pair = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return {header: f"Basic {base64.b64encode(pair).decode()}"}


def _redirected(url: str, location: str) -> str:
    location = quote(location.strip(), _UNESCAPED, "latin-1")
    try:
        return location if "://" in location[:8] else urljoin(url, location)
    except ValueError:
        raise Failure("it redirects to something that is not a URL") from None
