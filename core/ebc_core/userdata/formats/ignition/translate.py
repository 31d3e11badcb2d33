"""Configs of one generation as a `settings` table."""

import binascii
from collections.abc import Callable, Sequence
from functools import partial

from ebc_core.net import resource
from ebc_core.net.options import Resource
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import KeyPath, Table
from ebc_core.userdata import parts
from ebc_core.userdata.formats.ignition import places, spec2, spec3, storage
from ebc_core.userdata.formats.ignition.config import Config
from ebc_core.userdata.formats.ignition.entries import Entry
from ebc_core.userdata.parts import Part
from ebc_core.userdata.pieces import Context


def _translate(
    combine: Callable[[Sequence[Config]], list[Entry]], configs: Sequence[Config], context: Context
) -> Table:
    provision: Table = {}
    by_source = {config.source: config for config in configs}
    names: dict[KeyPath, str] = {}
    for entry in combine(configs):
        path = ("settings", "provision", entry.section, entry.key)
        with context.going_on_after_error():
            try:
                fields = _finished(entry, context.budget)
            except Failure as failure:
                line = places.line_of(by_source[entry.source], path)
                at = entry._replace(source=f"{entry.source}, line {line}") if line else entry
                raise Failure(f"{at.place}: {failure}") from None
            if fields is not None:
                provision.setdefault(entry.section, {})[entry.key] = fields
                names[path] = entry.source
    settings = {"provision": provision} if provision else {}
    for name, own in parts.split(settings, names, configs[-1].source).items():
        context.origin.parts.append(Part(name, own, partial(places.line_of, by_source[name])))
    return settings


def _finished(entry: Entry, budget: Budget) -> Table | None:
    """The entry's fields as settings, or None if it asks for nothing."""
    fields = {key: value for key, value in entry.fields.items() if key != "dropins" or value}
    if entry.section in storage.SECTIONS:
        fields = storage.finished(entry.section, fields)
        if not fields:
            return None
    if "key-file" in fields:  # As text it would be a path.
        fields["key-file"] = as_resource(fields["key-file"]).as_setting()
    if isinstance(fields.get("contents"), dict):
        fields["contents"] = _as_setting(fields["contents"], budget)
    if "append" in fields:
        fields["append"] = [_as_setting(each, budget) for each in fields["append"]]
    if fields.get("hard") and fields.get("target", "/")[:1] not in ("/", ""):
        fields["target"] = f"/{fields['target']}"  # Ignition looks for it from the root.
    for key in ("groups", "ssh-authorized-keys"):
        if key in fields:
            fields[key] = list(dict.fromkeys(fields[key]))
    return fields


BY_GENERATION = {2: partial(_translate, spec2.combine), 3: partial(_translate, spec3.combine)}


def as_resource(given: Table) -> Resource:
    """Merging needed the blank fields and headers, and they go now. No source means no bytes."""
    headers = {name: value for name, value in given.get("headers", {}).items() if value is not None}
    return Resource(
        **{key: value for key, value in (given | {"headers": headers}).items() if value}
    )


def as_content(given: Table, budget: Budget) -> str | Resource:
    """What a data URL holds is verified now, and becomes plain text where it is text."""
    wanted = as_resource(given)
    if not resource.is_inline(wanted.source):
        resource.check(wanted)
        return wanted
    content = resource.inline(wanted, budget)
    try:
        if b"\0" not in content:
            return content.decode()
    except UnicodeDecodeError:
        pass
    return Resource(f"data:;base64,{binascii.b2a_base64(content, newline=False).decode()}")


def _as_setting(given: Table, budget: Budget) -> str | Table:
    content = as_content(given, budget)
    return content if isinstance(content, str) else content.as_setting()
