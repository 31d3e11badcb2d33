"""`check`'s report: whether a file fits each platform."""

import gzip
from typing import Any

from ebc_core.runtime import limits, report
from ebc_core.runtime.budget import Budget
from ebc_core.userdata.envelopes.gzip import GZIP_MAGIC, gunzip


def measure(name: str, data: bytes) -> dict[str, Any]:
    if data.startswith(GZIP_MAGIC):
        plain, packed = len(gunzip(data, name, Budget())), len(data)
    else:
        plain, packed = len(data), len(gzip.compress(data))
    platforms = []
    for platform, (limit, as_base64) in limits.PLATFORMS.items():
        if plain <= limit:
            fit = "fits"
        elif ((packed + 2) // 3 * 4 if as_base64 else packed) <= limit:
            fit = "fits only as gzip+base64" if as_base64 else "fits only gzipped"
        else:
            fit = "too large"
        platforms.append({"name": platform, "limit": limit, "fit": fit})
    return {"file": name, "bytes": plain, "gzipped": packed, "platforms": platforms}


def as_text(size: dict[str, Any]) -> str:
    rows = [(p["name"], f"limit {p['limit']:>7,}", p["fit"]) for p in size["platforms"]]
    headline = f"{size['file']}: {size['bytes']:,} bytes, {size['gzipped']:,} gzipped"
    return f"{headline}\n{report.columns(rows, '  ')}"
