"""The line of an Ignition config that a translated setting came from."""

import re

from ebc_core.settings.tree import KeyPath, clean_path, lookup
from ebc_core.userdata.formats.ignition.config import Config

# For each table under `provision`: the list that it comes from, and the field that names an entry.
_LISTS = {
    **dict.fromkeys(("files", "directories", "links"), ("storage", "path")),
    **dict.fromkeys(("disks", "filesystems"), ("storage", "device")),
    **dict.fromkeys(("raid", "luks"), ("storage", "name")),
    **dict.fromkeys(("users", "groups"), ("passwd", "name")),
    "units": ("systemd", "name"),
}


def line_of(config: Config, path: KeyPath) -> int | None:
    if len(path) < 4 or (kind := str(path[2])) not in _LISTS:
        return None
    section, naming = _LISTS[kind]
    for entry in reversed(lookup(config.body, section, kind) or ()):
        if clean_path(entry.get(naming) or lookup(entry, "mount", naming) or "") == path[3]:
            fields = (
                re.sub("-(.)", lambda letter: letter[1].upper(), key)
                if isinstance(key, str)
                else key
                for key in path[4:]
            )
            return config.line((*config.paths.get(id(entry), ()), *fields))
    return None
