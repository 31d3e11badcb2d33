"""Following a NoCloud `seedfrom`, to a folder of the node or to a server."""

import os
import re
from urllib.parse import quote, unquote

from ebc_core.net import resource
from ebc_core.net.refusals import Refused
from ebc_core.runtime import limits, log, node, offline
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_providers.framework import download
from ebc_providers.framework.seeds import Seed

# dmidecode's names, and the kernel's.
_DMI_FIELDS = {
    "baseboard-asset-tag": "board_asset_tag",
    "baseboard-manufacturer": "board_vendor",
    "baseboard-product-name": "board_name",
    "baseboard-serial-number": "board_serial",
    "baseboard-version": "board_version",
    "bios-release-date": "bios_date",
    "bios-vendor": "bios_vendor",
    "bios-version": "bios_version",
    "chassis-asset-tag": "chassis_asset_tag",
    "chassis-manufacturer": "chassis_vendor",
    "chassis-serial-number": "chassis_serial",
    "chassis-version": "chassis_version",
    "system-manufacturer": "sys_vendor",
    "system-product-name": "product_name",
    "system-serial-number": "product_serial",
    "system-uuid": "product_uuid",
    "system-version": "product_version",
}
_ABSENT = (403, 404)  # A bucket that may not be listed answers 403 for a file that it lacks.


def follow(seedfrom: object) -> Seed | None:
    """The seed that `seedfrom` names, or None if that needs the network and we are offline."""
    if not isinstance(seedfrom, str):
        raise Failure("the NoCloud seedfrom must be an absolute path or a URL")
    if path := re.fullmatch(r"(?i)(file://(?:localhost)?)?(/.*)", seedfrom.strip()):
        return _Files(_with_dmi(path[2], in_url=False), is_url=bool(path[1]))
    try:
        url = _with_dmi(seedfrom.strip(), in_url=True)
        shown = resource.shown(_place(url, "meta-data"))
    except Failure as failure:
        raise Failure(
            f"the NoCloud seedfrom is no absolute path or usable URL: {failure}"
        ) from None
    if offline.skips(shown):
        return None
    return _Server(url)


class _Files:
    def __init__(self, base: str, is_url: bool) -> None:
        self._base, self._is_url = base, is_url

    def describe(self, name: str) -> str:
        path = _place(self._base, name)
        return os.path.normpath(unquote(path) if self._is_url else path)

    def read(self, name: str) -> bytes | None:
        data = limits.read_node_file(self.describe(name))
        if data is None and name == "user-data":
            raise Failure(f"the NoCloud seedfrom leads to {self.describe(name)}, which is missing")
        return data


class _Server:
    def __init__(self, base: str) -> None:
        self._base = base
        self._deadline = Deadline()

    def describe(self, name: str) -> str:
        shown = resource.shown(_place(self._base, name))
        return shown if name in shown else f"{name} from {shown}"

    def read(self, name: str) -> bytes | None:
        """Download one of the seed's files, or return None if an optional one is absent.

        A seed without user-data is a wrong address, far more often than a wish for none.
        """
        try:
            return download.read(_place(self._base, name), self._deadline)
        except Refused as refused:
            if refused.status not in _ABSENT or name == "user-data":
                raise
            (log.warn if name == "meta-data" else log.debug)(str(refused))
            return None


def _place(base: str, name: str) -> str:
    if "%s" in base:
        return base.replace("%s", name)
    return base + name if "?" in base or base.endswith("/") else f"{base}/{name}"


def _with_dmi(text: str, in_url: bool) -> str:
    def value(placeholder: re.Match[str]) -> str:
        if placeholder[1] not in _DMI_FIELDS:
            raise Failure(f"{placeholder[0]} is unknown; the names are {', '.join(_DMI_FIELDS)}")
        if not (found := node.dmi(_DMI_FIELDS[placeholder[1]])):
            raise Failure(f"this machine's DMI has no value for {placeholder[0]}")
        return quote(found, safe="") if in_url else found

    return re.sub(r"__dmi\.([a-z-]+)__", value, text)
