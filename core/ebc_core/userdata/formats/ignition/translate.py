"""Configs of one generation as a `settings` table."""

import binascii
from collections.abc import Callable, Sequence
from functools import partial

from ebc_core.net import resource
from ebc_core.net.options import Resource
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.ignition import spec2, spec3, storage
from ebc_core.userdata.formats.ignition.config import Config
from ebc_core.userdata.formats.ignition.entries import Entry
from ebc_core.userdata.pieces import Context


def _translate(
    combine: Callable[[Sequence[Config]], list[Entry]], configs: Sequence[Config], context: Context
) -> Table:
    provision: Table = {}
    for entry in combine(configs):
        fields = {key: value for key, value in entry.fields.items() if key != "dropins" or value}
        if entry.section in storage.SECTIONS:
            fields = storage.finished(entry.section, fields)
            if not fields:
                continue
        try:
            if "key-file" in fields:  # As text it would be a path.
                fields["key-file"] = as_resource(fields["key-file"]).as_setting()
            if isinstance(fields.get("contents"), dict):
                fields["contents"] = _as_setting(fields["contents"], context.budget)
            if "append" in fields:
                fields["append"] = [_as_setting(each, context.budget) for each in fields["append"]]
        except Failure as failure:
            raise Failure(f"{entry.place}: {failure}") from None
        if fields.get("hard") and fields.get("target", "/")[:1] not in ("/", ""):
            fields["target"] = f"/{fields['target']}"  # Ignition looks for it from the root.
        for key in ("groups", "ssh-authorized-keys"):
            if key in fields:
                fields[key] = list(dict.fromkeys(fields[key]))
        provision.setdefault(entry.section, {})[entry.key] = fields
    return {"provision": provision} if provision else {}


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
