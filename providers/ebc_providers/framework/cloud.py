"""A platform with a metadata service, as a row of data from which both its providers follow."""

import functools
import json
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote

from ebc_core.net.metadata import Headers, Service, Session
from ebc_core.runtime import log
from ebc_core.settings.tree import Table
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import facts, platform_network
from ebc_providers.framework.results import Facts, Found, from_facts, from_platform

# Where a fact is in a platform's document: a path for `facts.pick`, or a function that finds it.
Place = str | Callable[[Table], object]


class Cloud(NamedTuple):
    variant: str
    title: str  # As in "TITLE user data".
    service: Service
    user_data_path: str
    document: Callable[[Session], Table]  # Reads what the platform says about the machine.
    places: Mapping[str, Place]  # By the names of the arguments of `facts.table`.
    unwrap: Callable[[bytes, Session, str], bytes] | None = None  # Undoes user data's encoding.
    vendor_data: str = ""  # A path on the service if it starts with a slash, or in the document.
    # Gives the machine's network in version 1 or 2, from the document or from further pages.
    network: Callable[[Table, Session], object] | None = None
    # Gives what cloud-init has in `ds` beside the document, or in `ds.meta_data` over it.
    ds: Callable[[Session, Table], Table] = lambda session, document: {}

    def facts(self) -> Found | None:
        """Set settings.platform from the platform's metadata service.

        EARLY_BOOT_CONFIG_METADATA_URL names another base URL for the service.
        """
        if not (session := self.service.session()):
            return None
        found = self.found(self.describe(document := self.document(session), session))
        if not (network := self.network):
            return found
        return platform_network.added(found, found.desc, lambda: network(document, session))

    def found(self, described: Facts) -> Found:
        return from_facts(described, f"{self.title} metadata")

    def describe(self, document: Table, session: Session | None = None) -> Facts:
        values = {name: _at(place, document) for name, place in self.places.items()}
        platform = facts.table(self.variant, **values)
        more = functools.cache(lambda: self.ds(session, document) if session else {})
        return Facts(platform, facts.with_common_names(document, platform), more)

    def user_data(self) -> Found | None:
        """Read user data, and any vendor data, from the platform's metadata service.

        EARLY_BOOT_CONFIG_METADATA_URL names another base URL for the service.
        """
        if not (session := self.service.session()):
            return None
        document = functools.cache(lambda: self.document(session))
        desc = f"{self.title} user data"
        if (data := session.get(self.user_data_path)) and self.unwrap:
            data = self.unwrap(data, session, desc)

        def vendor_data() -> dict[str, bytes]:
            if not (place := self.vendor_data):
                return {}
            given = session.get(place) if place.startswith("/") else facts.pick(document(), place)
            return _vendor_documents(given, f"{self.title} vendor data")

        described = functools.cache(lambda: self.describe(document(), session))
        return from_platform({desc: data}, described, vendor_data)


def _at(place: Place, document: Table) -> object:
    return facts.pick(document, place) if isinstance(place, str) else place(document)


def base64(data: bytes, _: Session, desc: str) -> bytes:
    """An `unwrap`, for a service that always serves base64."""
    return properties.unwrap(data, b"base64", desc)


def json_at(session: Session, path: str, headers: Headers | None = None) -> Table:
    data = required(session, path, headers)
    return facts.json_object(data, f"{path} on {session.name}") if data else {}


def required(session: Session, path: str, headers: Headers | None = None) -> bytes | None:
    """An item that every machine should have. If the service says otherwise, that is a warning."""
    if not (data := session.get(path, headers)):
        log.advise(f"{session.name} has no {path}, so the facts in it are left out")
    return data


def item(session: Session, path: str) -> str:
    """The text of one item in a tree like EC2's, or "" if there is none."""
    return facts.text(session.get(quote(path, safe="/:@=,+", errors="replace"))) or ""


def items(session: Session, folder: str, *names: str) -> Table:
    """Those of the named items that the folder has. `a/b` becomes `b` in the table `a`."""
    found: Table = {}
    for name in dict.fromkeys(names):
        if value := item(session, f"{folder}/{name}"):
            *above, last = name.split("/")
            table = found
            for key in above:
                table = table.setdefault(key, {})
            table[last] = value
    return found


def whole_tree(session: Session, folder: str) -> Table:
    """Return every item below a folder like EC2's. That takes a request for each."""
    from ebc_providers.framework import crawling  # Only templates and -cloud ask for this.

    return crawling.tree(session, folder)


def numbered_keys(session: Session, folder: str) -> list[str]:
    """The SSH keys in a folder like EC2's `public-keys`, whose lines are `0=name` or `0/`."""
    numbers = (line.partition("=")[0].strip("/") for line in item(session, folder).splitlines())
    return [item(session, f"{folder.rstrip('/')}/{n}/openssh-key") for n in numbers if n]


def _vendor_documents(value: object, name: str) -> dict[str, bytes]:
    """Vendor data is one document or a list of them. A JSON object in it is a cloud-config."""
    parts = [part for part in (value if isinstance(value, list) else [value]) if part]
    found = {}
    for number, part in enumerate(parts, 1):
        if not isinstance(part, str | bytes):
            part = f"#cloud-config\n{json.dumps(part, ensure_ascii=False)}"
        data = part if isinstance(part, bytes) else part.encode(errors="replace")
        found[f"{name} {number}" if len(parts) > 1 else name] = data
    return found
