"""`provision.fetch`, and the sources that other sections download."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ebc_core.net import options
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.schema.base import Closed
from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.settings import platform
from ebc_core.settings.tree import KeyPath

PHASE = None
SETS = ("fetch.no-proxy",)
Seconds = Annotated[float, Meta(ge=0, le=1e6, description="seconds, from 0 to 1000000")]


class Resource(Closed, frozen=True):
    """Content at an http, https, s3, gs or data URL, or in a store of secrets."""

    source: str
    """An http, https, s3, gs or data URL, or a secret in a store. It may hold facts, such as
    {platform.instance-id}."""
    hash: str | None = None
    """sha256-HEX or sha512-HEX, of the decompressed bytes."""
    compression: Literal["gzip", ""] = ""
    """With gzip, the content is decompressed."""
    headers: dict[str, str] = {}
    """HTTP headers for the request. They are dropped on a redirect."""

    def is_secret(self) -> bool:
        return options.is_secret(self.source)

    def for_download(self) -> options.Resource:
        return options.Resource(**{key: getattr(self, key) for key in Resource.__struct_fields__})


class Fetch(Closed, frozen=True):
    """How downloads are made. A timeout of 0 is none."""

    http_proxy: str = ""
    """The proxy's URL. Without either proxy, the variables `http_proxy`, `https_proxy` and
    `no_proxy` apply."""
    https_proxy: str = ""
    """Another proxy, for https downloads."""
    no_proxy: list[str] = []
    """Addresses, CIDRs and domains to reach without a proxy. A leading dot means only
    subdomains."""
    ca_certificates: list[str | Resource] = []
    """More CAs, in PEM, to trust for downloads alone."""
    response_timeout: Seconds = 10
    """Seconds to wait for a reply's headers. 0 is no limit."""
    total_timeout: Seconds = 0
    """Seconds for one whole download. 0 is no limit."""

    def for_download(self) -> options.FetchOptions:
        bundles = [c if isinstance(c, str) else c.for_download() for c in self.ca_certificates]
        return options.FetchOptions(**msgspec.structs.asdict(self) | {"ca_certificates": bundles})


class Keys(Closed, frozen=True):
    fetch: Fetch = Fetch()
    """The proxies, CAs and timeouts of downloads."""


def sources(provision: Provision) -> list[tuple[KeyPath, str | Resource]]:
    """Return each authority, which may be at a URL, with its path under `provision`."""
    return [
        (("fetch", "ca-certificates", n), c) for n, c in enumerate(provision.fetch.ca_certificates)
    ]


def check(provision: Provision) -> None:
    fetch, authorities = provision.fetch, sources(provision)
    check_sources(authorities)
    for path, part in authorities:
        if isinstance(part, str) and "-----BEGIN CERTIFICATE-----" not in part:
            raise invalid(f'{place(*path)}: it must be PEM text, or {{ source = "URL" }}', path)
    for key, proxy in (("http-proxy", fetch.http_proxy), ("https-proxy", fetch.https_proxy)):
        if proxy:
            from ebc_core.net import proxies

            try:
                proxies.parse(proxy)
            except Failure as failure:
                raise invalid(f"{place('fetch', key)}: {failure}", ("fetch", key)) from None


def check_sources(parts: Iterable[tuple[KeyPath, str | Resource | None]]) -> None:
    """Check each part that is a source. Their data URLs share one limit on size."""
    budget = Budget()
    for path, part in parts:
        try:
            if isinstance(part, Resource):
                check_resource(part, budget)
        except Failure as failure:
            raise invalid(f"{place(*path)}: {failure}", path) from None


def check_resource(given: Resource, budget: Budget) -> None:
    from ebc_core.net import resource  # It loads the URL parser, which is slow.

    wanted = given.for_download()
    resource.check(wanted)
    if resource.is_inline(wanted.source):
        resource.inline(wanted, budget)
    else:
        platform.check_template(wanted.source)
