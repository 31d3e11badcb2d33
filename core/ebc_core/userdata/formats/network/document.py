"""A NoCloud seed's `network-config`, as a file on a workstation."""

import re
from collections.abc import Callable

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, to_json_value
from ebc_core.userdata.formats import foreign, json_reader, yaml_reader
from ebc_core.userdata.formats.network import ifupdown, repair, translate


def check(data: bytes, name: str, on_fault: Callable[[Failure], None]) -> None:
    """Read it as a boot does. What a boot would leave out is a fault here."""

    def warn(message: str) -> None:
        if " left out" in message:
            on_fault(Failure(f"{name}: {message}"))
        else:
            log.warn(f"{name}: {message}")

    try:
        document = _parse(data.decode("utf-8-sig"), warn)
        network: Table = to_json_value(translate.translate(document, warn), ("network",))
        repair.repair(network, warn)
    except UnicodeError:
        on_fault(Failure(f"{name}: this is not UTF-8; save the file as UTF-8"))
    except Failure as failure:
        on_fault(Failure(f"{name}: {failure}"))
    else:
        if not network:
            on_fault(Failure(f"{name}: it describes no network"))


def _parse(text: str, warn: Callable[[str], None]) -> object:
    if re.search(foreign.IFUPDOWN, text):
        return ifupdown.as_version1(text, warn)
    try:
        return json_reader.loads(text)  # YAML refuses some JSON, such as that with tabs.
    except Failure:
        return yaml_reader.loads(text, all_text=True, warn=warn)
