"""Putting facts, such as {platform.instance-id}, into the URLs of sources."""

import re
from typing import Any
from urllib.parse import quote

from ebc_core.net import resource
from ebc_core.net.options import is_secret
from ebc_core.settings import platform
from ebc_core.settings.tree import Table


def in_url(url: str, facts: platform.Facts) -> str:
    """Return the URL with the known facts, escaped so that each stays text.

    One that is unknown, empty or a path's `..` keeps its placeholder, which a download refuses.
    """

    def value(found: re.Match[str]) -> str:
        if not (text := facts.values.get(found[1], "")).strip("."):
            return found[0]
        return quote(text, safe=":" if url.endswith("://[", 0, found.start()) else "")

    return re.sub(resource.FACT, value, url)


def is_source(key: str, text: str) -> bool:
    """Tell whether facts are put into this text. An apt source or a data URL stays as it is."""
    is_url = is_secret(text) or re.match(r"(?i)\s*((https?|s3|gs|file)://|arn:)", text)
    return key == "source" and bool(is_url)


def in_settings(settings: Table) -> Table:
    """Return the settings with their own facts in each `source` that is a URL."""
    facts = platform.read(settings.get("platform"))

    def filled(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: filled(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(filled, value))
        return in_url(value, facts) if isinstance(value, str) and is_source(key, value) else value

    return {key: filled(value, key) for key, value in settings.items()}
