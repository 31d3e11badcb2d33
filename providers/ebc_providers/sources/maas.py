"""MAAS. Its installer leaves the service's URL and the machine's token in /etc/cloud."""

import os
import time
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from ebc_core.net.metadata import Service, Session
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud
from ebc_providers.framework.facts import pick, text, yaml_object
from ebc_providers.framework.results import Found

_FOLDER = "/2012-03-01/meta-data"
_ITEMS = {"instance_id": "instance-id", "hostname": "local-hostname", "ssh_keys": "public-keys"}
_REFUSED = "the token is out of date, or this machine's clock is over five minutes off"


class _Signature(Mapping[str, str]):
    """The header for OAuth 1 in plain text. It is new at each use, since MAAS refuses a repeat."""

    def __init__(self, given: object) -> None:
        self._given = given

    def __getitem__(self, _: str) -> str:
        def value(key: str) -> str:
            return quote(text(pick(self._given, key)) or "", safe="")

        fields = {
            "version": "1.0",
            "signature_method": "PLAINTEXT",
            "consumer_key": value("consumer_key"),
            "token": value("token_key"),
            "signature": quote(f"{value('consumer_secret')}&{value('token_secret')}", safe=""),
            "timestamp": int(time.time()),
            "nonce": os.urandom(16).hex(),
        }
        return "OAuth " + ", ".join(f'oauth_{name}="{each}"' for name, each in fields.items())

    def __iter__(self) -> Iterator[str]:
        return iter(["Authorization"])

    def __len__(self) -> int:
        return 1


def facts() -> Found | None:
    """Set settings.platform from the MAAS that /etc/cloud names."""
    return found.facts() if (found := _cloud()) else None


def user_data() -> Found | None:
    """Read user data and vendor data from the MAAS that /etc/cloud names."""
    if not (found := _cloud()):
        return None
    return found._replace(document=_with_vendor_data, vendor_data="vendor-data").user_data()


def _cloud() -> cloud.Cloud | None:
    from ebc_core.userdata.formats.cloud_config import image_files  # --help needs no YAML.

    if (entry := image_files.at("datasource", "MAAS")) is None:
        log.info("no data: /etc/cloud has no datasource.MAAS")
        return None
    url = text(pick(given := image_files.plain(entry), "metadata_url")) or ""
    if not url.startswith("http://"):
        raise Failure("datasource.MAAS.metadata_url in /etc/cloud must be an http:// URL")
    service = Service("MAAS", [url], _Signature(given), causes={401: _REFUSED})
    return cloud.Cloud("maas", "MAAS", service, "/2012-03-01/user-data", _document, _ITEMS)


def _document(session: Session) -> Table:
    return cloud.items(session, _FOLDER, *_ITEMS.values())


def _with_vendor_data(session: Session) -> Table:
    document = yaml_object(session.get(f"{_FOLDER}/vendor-data"), "MAAS vendor data")
    return _document(session) | {"vendor-data": document.get("cloud-init")}
