"""The token and the datastore's URL, where the settings only say in which store they are.

Each command reads them anew, so they are on no disk.
"""

import io
from urllib.parse import unquote

from ebc_core import state
from ebc_core.net import options, resource
from ebc_core.net.client import Client
from ebc_core.runtime import limits
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient
from ebc_core.schema.base import convert
from ebc_core.sections.fetch import Fetch, Resource
from ebc_core.settings import platform, source_facts
from ebc_core.settings.by_name import with_sets_as_lists
from ebc_core.settings.tree import lookup


def read(key: str, given: Resource) -> str:
    """Return the text for `cluster.KEY`. A store that fails counts as a datastore that is down."""
    settings = source_facts.in_settings(with_sets_as_lists(state.read_settings() or {}))
    fetch = convert(lookup(settings, "provision", "fetch") or {}, Fetch, ("provision", "fetch"))
    url = source_facts.in_url(given.source, platform.read(settings.get("platform")))
    try:
        return _bytes(given.for_download()._replace(source=url), fetch).decode("utf-8-sig").strip()
    except Failure as failure:
        raise Transient(f"cluster.{key}: {failure}") from None
    except UnicodeDecodeError:
        raise Failure(f"cluster.{key}: what its source gives is not UTF-8") from None


def _bytes(wanted: options.Resource, fetch: Fetch) -> bytes:
    if not wanted.source.startswith("file:///"):
        return Client(fetch.for_download()).read(wanted, Budget(), Deadline())
    if (
        data := limits.read_node_file(path := unquote(wanted.source.removeprefix("file://")))
    ) is None:
        raise Failure(f"there is no file {path}")
    return resource.joined(resource.unpacked(io.BytesIO(data), wanted), Budget())
