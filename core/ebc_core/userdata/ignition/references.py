"""Following `replace`, `append` and `merge`, with the proxies and CAs met on the way."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.userdata import limits
from ebc_core.userdata.budget import Budget
from ebc_core.userdata.fetch import resource
from ebc_core.userdata.ignition import entries, translate
from ebc_core.userdata.ignition.config import VERSIONS, Config, is_empty
from ebc_core.userdata.tree import Table, lookup

if TYPE_CHECKING:
    from ebc_core.runtime.retry import Deadline

_Document = TypeVar("_Document")
# Some servers, such as OpenShift's, choose the spec from this header.
_ACCEPT = f"application/vnd.coreos.ignition+json;version={VERSIONS[-1]}, */*;q=0.1"
_FETCH_FIELDS = {
    "http-proxy": ("proxy", "httpProxy"),
    "https-proxy": ("proxy", "httpsProxy"),
    "response-timeout": ("timeouts", "httpResponseHeaders"),
    "total-timeout": ("timeouts", "httpTotal"),
}


class Resolver:
    def __init__(self, budget: Budget, may_fetch: bool) -> None:
        self._budget = budget
        self._may_fetch = may_fetch
        self._fetch: Table = {}  # Becomes `provision.fetch`.
        self._trail: list[str] = []
        self._deadline: Deadline | None = None

    def follow(
        self, config: Config, decode: Callable[[bytes, str], Iterator[_Document]]
    ) -> Iterator[Config | _Document]:
        """The config and then its children, depth first; or only what replaces it."""
        self._adopt(config)
        references = lookup(config.body, "ignition", "config") or {}
        children = references.get("append") or references.get("merge") or []
        if lookup(references, "replace", "source"):
            if children or not is_empty(config.body | {"ignition": None}):
                log.warn(f"{config.source}: ignition.config.replace discards the rest of it")
            children = [references["replace"]]
        else:
            yield config
        for child in children:
            wanted = translate.tidied(entries.resource(child))
            try:
                content = self._read(wanted)
            except Failure as failure:
                raise Failure(f"{config.source} refers to another config: {failure}") from None
            if content is not None:
                self._trail.append(wanted["source"])
                yield from decode(content, resource.shown(wanted["source"]))
                self._trail.pop()

    def pass_on(self, settings: Table) -> None:
        """Let the later file downloads use what the configs needed, unless TOML says otherwise."""
        provision = settings.setdefault("provision", {}) if self._fetch else None
        if isinstance(provision, dict) and isinstance(own := provision.get("fetch", {}), dict):
            provision["fetch"] = self._fetch | own
            if isinstance(added := own.get("ca-certificates"), list):
                provision["fetch"]["ca-certificates"] = (
                    self._fetch.get("ca-certificates", []) + added
                )

    def _adopt(self, config: Config) -> None:
        section = config.body["ignition"]
        for key, path in _FETCH_FIELDS.items():
            if (value := lookup(section, *path)) not in (None, ""):
                self._fetch[key] = value
        try:
            given = lookup(section, "security", "tls", "certificateAuthorities") or ()
            authorities = [translate.settled(entries.resource(ca), self._budget) for ca in given]
        except Failure as failure:
            raise Failure(f"{config.source}: certificateAuthorities: {failure}") from None
        exceptions = lookup(section, "proxy", "noProxy")
        for key, items in (("ca-certificates", authorities), ("no-proxy", exceptions)):
            if items:
                self._fetch.setdefault(key, []).extend(items)

    def _read(self, wanted: Table) -> bytes | None:
        resource.check(wanted)
        name = resource.shown(wanted["source"])
        if wanted["source"] in self._trail:
            raise Failure(f"{name} is reached from itself; remove the cycle")
        if len(self._trail) >= limits.REFERENCE_DEPTH:
            raise Failure(f"references are over the limit of {limits.REFERENCE_DEPTH} deep")
        if resource.is_inline(wanted["source"]):
            return resource.inline(wanted, self._budget)
        if not self._may_fetch:
            log.warn(f"{name} is not checked: only `early-boot-config check --fetch` follows it")
            return None
        from ebc_core.runtime.retry import Deadline
        from ebc_core.userdata.fetch.client import Client

        self._deadline = self._deadline or Deadline()
        content = Client(self._fetch, _ACCEPT).read(wanted, self._budget, self._deadline)
        log.info(f"read {len(content)} bytes from {name}")
        return content
