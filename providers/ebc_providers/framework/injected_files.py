"""The files that Nova's `--file` gives an instance, as a document of settings."""

import base64
import json
import re
from collections.abc import Callable

from ebc_core.runtime import log
from ebc_core.settings.tree import clean_path
from ebc_providers.framework.facts import pick, text


def as_settings(meta_data: object, read: Callable[[str], bytes | None]) -> bytes | None:
    """Return the document, if meta_data.json lists any file. `read` takes a `content_path`."""
    files = {}
    for number, item in enumerate(pick(meta_data, "files.*") or (), 1):
        path, place = (text(pick(item, key)) or "" for key in ("path", "content_path"))
        content = read(place) if re.fullmatch(r"/content/\w+", place) else None
        if content is None or not path.strip("/"):
            log.warn(f"the injected file {number} is left out: its path or its content is missing")
            continue
        source = f"data:;base64,{base64.b64encode(content).decode()}"
        files[clean_path(f"/{path}")] = {"contents": {"source": source}, "mode": 0o660}
    return json.dumps({"settings": {"provision": {"files": files}}}).encode() if files else None
