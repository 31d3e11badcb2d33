"""`check --fetch`: trying the URLs that ebc-apply would download on the node."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ebc_core.net import resource
from ebc_core.net.client import Client
from ebc_core.runtime import log, report
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.settings.schema.provision import Provision, Resource, invalid, place
from ebc_core.settings.tree import InvalidSetting, KeyPath

_AT_ONCE = 16


def failures(provision: Provision) -> list[InvalidSetting]:
    """Download and verify each, keeping nothing."""
    authorities = enumerate(provision.fetch.ca_certificates)
    parts = [*((("fetch", "ca-certificates", n), c) for n, c in authorities)]
    remote = {
        path: part
        for path, part in (*parts, *provision.file_parts())
        if isinstance(part, Resource) and not resource.is_inline(part.source)
    }
    if not remote:
        return []
    client = Client(provision.fetch.for_download())

    def problem(path: KeyPath) -> InvalidSetting | None:
        try:
            client.stream(remote[path].for_download(), _discard, Deadline(), extend=False)
        except Failure as failure:
            return invalid(f"{place(*path)}: {failure}", path)
        return None

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        problems = list(filter(None, pool.map(problem, remote)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a server.
    urls = report.count(len(remote), "URL")
    log.info(f"{len(problems)} of {urls} failed" if problems else f"downloaded {urls}")
    return problems


def _discard(chunks: Iterator[bytes]) -> None:
    for _ in chunks:
        pass
