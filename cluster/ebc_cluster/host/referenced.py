"""The token and the datastore's URL, where the settings only say in which store they are.

Each command reads them anew, so they are on no disk.
"""

from ebc_core import state
from ebc_core.net.client import Client
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient
from ebc_core.schema.base import convert
from ebc_core.sections.fetch import Fetch, Resource
from ebc_core.settings import source_facts
from ebc_core.settings.by_name import with_sets_as_lists
from ebc_core.settings.tree import lookup


def read(key: str, wanted: Resource) -> str:
    """Return the text for `cluster.KEY`. A store that fails counts as a datastore that is down."""
    settings = with_sets_as_lists(state.read_settings() or {})
    given = {"source": wanted.source, "fetch": lookup(settings, "provision", "fetch") or {}}
    filled = source_facts.in_settings(given | {"platform": settings.get("platform")})
    client = Client(convert(filled["fetch"], Fetch, ("provision", "fetch")).for_download())
    try:
        data = client.read(
            wanted.for_download()._replace(source=filled["source"]), Budget(), Deadline()
        )
    except Failure as failure:
        raise Transient(f"cluster.{key}: {failure}") from None
    try:
        return data.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise Failure(f"cluster.{key}: what its source gives is not UTF-8") from None
