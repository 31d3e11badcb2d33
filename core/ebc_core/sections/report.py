"""`provision.report`."""

import re
from collections.abc import Sequence
from contextlib import suppress

from ebc_core.runtime.errors import Failure
from ebc_core.schema import parsing
from ebc_core.schema.base import Closed
from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.sections.fetch import Fetch
from ebc_core.settings import platform
from ebc_core.settings.by_name import without_withdrawn
from ebc_core.settings.merge import merge
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup

PHASE = None


class Recipient(Closed, frozen=True):
    url: str = ""
    """An http or https URL that gets the status by POST. It may hold facts. Empty is none."""
    headers: dict[str, str] = {}
    """HTTP headers for the request, such as Authorization."""


class Keys(Closed, frozen=True):
    report: Recipient | None = None
    """Who hears of each outcome, safe mode included."""


def check(provision: Provision) -> None:
    if not (provision.report and (url := provision.report.url.strip())):
        return
    from ebc_core.net import options, resource  # It loads the URL parser, which is slow.

    try:
        if not url.lower().startswith(("http://", "https://")):
            raise Failure("the url must start with https:// or http://")
        resource.check(options.Resource(url, headers=provision.report.headers))
        platform.check_template(url)
    except Failure as failure:
        raise invalid(f"{place('report')}: {failure}", ("report",)) from None


def parse(recipient: Table) -> tuple[Recipient, Fetch]:
    """Return the `report` and the `fetch` of a table that `recipient_in` gave."""
    provision = parsing.parse({"provision": recipient}).provision
    return provision.report or Recipient(), provision.fetch


def recipient_in(layers: Sequence[Table]) -> Table | None:
    """Return the keys `report` and `fetch` of layers that need not be valid, if they have a URL.

    A fact that is not known, as when the platform is silent, becomes "unknown".
    """
    settings, given = merge(layers), _merged_report(layers)
    if not isinstance(url := lookup(given, "url"), str) or not url.strip():
        return None
    if "{platform." in url:
        from ebc_core.settings import source_facts  # It loads the URL parser too.

        url = source_facts.in_url(url.strip(), platform.read(settings.get("platform")))
        url = re.sub(r"\{platform\.[^{}]+\}", "unknown", url)
    report = {"url": url.strip(), "headers": given.get("headers", {})}
    fetch = without_withdrawn(
        {"provision": {"fetch": lookup(settings, "provision", "fetch") or {}}}
    )
    for recipient in ({"report": report, **fetch["provision"]}, {"report": report}):
        with suppress(Failure):
            parse(recipient)
            return recipient
    return None


def _merged_report(layers: Sequence[Table]) -> Table:
    """Merge the key `report`. Headers that were given for one server do not go to another."""
    merged: Table = {}
    for layer in layers:
        given = dict(entries(layer, "provision", "report"))
        urls = (str(each["url"]).strip() for each in (merged, given) if "url" in each)
        servers = {tuple(url.split("/")[:3]) for url in urls}
        merged = given if len(servers) > 1 else merge([merged, given])
    return merged
