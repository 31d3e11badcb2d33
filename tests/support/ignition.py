"""Building Ignition configs."""

import base64
import gzip
import hashlib
import json
from urllib.parse import quote


def config(version="3.3.0", ignition=None, **sections):
    """files, directories, links, units, users and groups go into their sections."""
    homes = dict.fromkeys(("files", "directories", "links"), "storage")
    homes |= {"units": "systemd", "users": "passwd", "groups": "passwd"}
    document = {"ignition": {"version": version, **(ignition or {})}}
    for name, value in sections.items():
        (document.setdefault(homes[name], {}) if name in homes else document)[name] = value
    return json.dumps(document)


def refers(*children, version="3.3.0", how=None, ignition=None, **sections):
    """Each child is a URL, or a whole reference."""
    how = how or ("append" if version < "3" else "merge")
    references = [{"source": child} if isinstance(child, str) else child for child in children]
    pointer = {"config": {how: references[0] if how == "replace" else references}}
    return config(version, pointer | (ignition or {}), **sections)


def data(content):
    return f"data:,{quote(content, safe='')}"


def packed(content):
    source = f"data:;base64,{base64.b64encode(gzip.compress(content)).decode()}"
    return {"source": source, "compression": "gzip"}


def digest(content, algorithm="sha512"):
    content = content.encode() if isinstance(content, str) else content
    return f"{algorithm}-{hashlib.new(algorithm, content).hexdigest()}"


def file(path, content=None, **fields):
    """`content` is text, or the whole `contents` object."""
    contents = {"source": data(content)} if isinstance(content, str) else content
    return {"path": path, **({"contents": contents} if contents is not None else {}), **fields}
