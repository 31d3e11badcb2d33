"""Which proxy a URL goes through."""

import ipaddress
import os
from urllib.parse import SplitResult

from ebc_core.net import resource
from ebc_core.net.options import FetchOptions
from ebc_core.runtime.errors import Failure

PORTS = {"http": 80, "https": 443}
# To a proxy these, and localhost, would mean the proxy's own machine.
_LOOPBACK = ("127.0.0.0/8", "::1", "::ffff:127.0.0.0/104")


def parse(proxy: str) -> SplitResult:
    url = proxy.strip() if "://" in proxy else f"http://{proxy.strip()}"
    try:
        if url.lower().startswith(("http://", "https://")):
            return resource.split(url)
    except Failure:
        pass
    raise Failure("a proxy must be http://[USER:PASSWORD@]HOST[:PORT], or the same with https")


def choose(options: FetchOptions, url: SplitResult) -> SplitResult | None:
    """Return the proxy for a URL, or None. If the options name none, the usual variables do."""
    exceptions = list(options.no_proxy)
    if options.http_proxy or options.https_proxy:
        # As in Ignition, the http proxy also serves https unless that has its own.
        proxy = (url.scheme == "https" and options.https_proxy) or options.http_proxy
    else:
        proxy = _variable(f"{url.scheme}_proxy")
        exceptions.append(_variable("no_proxy"))
    host, port = (url.hostname or "").rstrip("."), url.port or PORTS[url.scheme]
    rules = ",".join(exceptions).lower().replace(",", " ").split()
    if (
        not proxy
        or host == "localhost"
        or any(_covers(rule, host, port) for rule in (*_LOOPBACK, *rules))
    ):
        return None
    return parse(proxy)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.upper(), "")


def _covers(rule: str, host: str, port: int) -> bool:
    """An address, a CIDR, a domain with its subdomains, .subdomains only, or *; with any port."""
    if rule.count(":") == 1 or "]:" in rule:
        rule, _, only = rule.rpartition(":")
        if only != str(port):
            return False
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(rule.strip("[]"), strict=False)
    except ValueError:
        domain = rule.removeprefix("*")
        return rule in ("*", host) or host.endswith(f".{domain.removeprefix('.')}")
