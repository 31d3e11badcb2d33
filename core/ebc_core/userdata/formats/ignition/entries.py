"""One config's entries, respelt as under `settings.provision`, with no defaults filled in."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import PATH_TABLES
from ebc_core.settings.tree import Table, clean_path, lookup, quote
from ebc_core.userdata.formats.ignition import storage
from ebc_core.userdata.formats.ignition.config import Config


class Entry(NamedTuple):
    section: str
    key: str
    fields: Table
    source: str

    @property
    def place(self) -> str:
        return f"{self.source}: {quote(self.key[:200])} in {self.section}"


def entries(config: Config, mounts: storage.Mounts) -> Iterator[Entry]:
    body, source = config.body, config.source
    for section, key, fields in storage.found_in(config, mounts):
        if "key-file" in fields:
            fields["key-file"] = resource(fields["key-file"])
        yield Entry(section, key, fields, source)
    for section in PATH_TABLES:
        for node in lookup(body, "storage", section) or ():
            entry = Entry(section, clean_path(node["path"]), _without(node, "path"), source)
            entry = _on_its_filesystem(entry, config.version, mounts)
            _respell_node(entry, config.version)
            yield entry
    for unit in lookup(body, "networkd", "units") or ():
        yield from _networkd(unit, source)
    for unit in lookup(body, "systemd", "units") or ():
        entry = Entry("units", unit["name"], _without(unit, "name", "dropins"), source)
        if dropins := unit.get("dropins"):
            entry.fields["dropins"] = {d["name"]: d["contents"] for d in dropins if "contents" in d}
            if config.generation == 3 and len({d["name"] for d in dropins}) < len(dropins):
                raise Failure(f"{entry.place} has two drop-ins of one name; keep one")
        yield entry
    for section in ("groups", "users"):
        for account in lookup(body, "passwd", section) or ():
            fields = account.get("create", {}) | _without(account, "name", "create")
            respelt = {
                re.sub("[A-Z]", r"-\g<0>", key).lower(): value
                for key, value in fields.items()
                if value not in ("", []) or key == "passwordHash"
            }
            _respell_account(respelt)
            yield Entry(section, account["name"], respelt, source)


def resource(given: Table) -> Table:
    """A header without a value is None: it takes away the parent's."""
    respelt = {key: given[key] for key in ("source", "compression") if key in given}
    if "hash" in given.get("verification", {}):
        respelt["hash"] = given["verification"]["hash"]
    for header in given.get("httpHeaders", ()):
        headers, value = respelt.setdefault("headers", {}), header.get("value")
        earlier = headers.get(header["name"])
        headers[header["name"]] = f"{earlier}, {value}" if earlier and value else value
    return respelt


def _without(table: Table, *keys: str) -> Table:
    return {key: value for key, value in table.items() if key not in keys}


def _on_its_filesystem(entry: Entry, version: str, mounts: storage.Mounts) -> Entry:
    """Return the entry with its path from the machine's root.

    In spec 2, a path starts from the top of the file system that the entry names.
    """
    name = entry.fields.pop("filesystem", "")
    if version >= "3" and name == "root":
        log.warn(f"{entry.place}: spec 3 has no `filesystem` key, so it is ignored")
    if name in ("", "root"):
        return entry
    if name not in mounts.by_name:
        fix = "give its whole path" if version >= "3" else "define that in storage.filesystems"
        raise Failure(f"{entry.place} is on the unknown filesystem {quote(name[:40])}; {fix}")
    if entry.fields.get("hard"):
        entry.fields["target"] = f"{mounts.by_name[name]}/{entry.fields.get('target', '')}"
    return entry._replace(key=clean_path(f"{mounts.by_name[name]}/{entry.key}"))


def _respell_node(entry: Entry, version: str) -> None:
    fields = entry.fields
    for role in ("user", "group"):
        given = [value for value in fields.pop(role, {}).values() if value != ""]
        if len(given) > 1:
            raise Failure(f"{entry.place}: its {role} has both an id and a name; keep one")
        if given:
            fields[role] = given[0]
    if "contents" in fields:
        fields["contents"] = resource(fields["contents"])
    if isinstance(fields.get("append"), list):
        fields["append"] = list(map(resource, fields["append"]))
    if version < "3.6" and 0o777 < fields.get("mode", 0) <= 0o7777:
        fields["mode"] &= 0o777
        log.warn(
            f"{entry.place}: setuid, setgid and sticky bits need spec 3.6.0, so the mode is "
            f"{fields['mode']:04o} (modes are decimal: 420 is 0644)"
        )


def _respell_account(fields: Table) -> None:
    """Give an account's groups and keys one item each.

    Ignition joins groups with commas for useradd, and keys with line breaks for the file.
    """
    if "primary-group" in fields:
        fields["primary-group"] = _name_or_id(fields["primary-group"])
    if "groups" in fields:
        names = (name.strip() for name in ",".join(fields["groups"]).split(","))
        fields["groups"] = [_name_or_id(name) for name in names if name]
    if "ssh-authorized-keys" in fields:
        fields["ssh-authorized-keys"] = [
            key for text in fields["ssh-authorized-keys"] for key in _one_key_each(text)
        ]


def _name_or_id(group: str) -> str | int:
    return int(group) if re.fullmatch("[0-9]{1,10}", group) else group


def _one_key_each(text: str) -> list[str]:
    if not re.search(r"[\r\n]", text.rstrip("\r\n")):
        return [text]
    return [line.strip() for line in re.split(r"[\r\n]+", text) if line.strip()]


def _networkd(unit: Table, source: str) -> Iterator[Entry]:
    """Yield a networkd unit and its drop-ins as files. ebc-apply tells networkd of any change."""
    for each in (unit, *unit.get("dropins", ())):
        if "/" in each["name"]:
            raise Failure(f"{source}: the name of a networkd unit or drop-in holds a slash")
        name = unit["name"] if each is unit else f"{unit['name']}.d/{each['name']}"
        if each.get("contents"):
            fields = {"contents": each["contents"], "mode": 0o644}
            yield Entry("files", f"/etc/systemd/network/{name}", fields, source)
