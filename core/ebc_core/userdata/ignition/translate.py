"""Configs of one generation as a `settings` table."""

import binascii
from collections.abc import Sequence

from ebc_core.runtime.errors import Failure
from ebc_core.userdata.budget import Budget
from ebc_core.userdata.fetch import resource
from ebc_core.userdata.ignition import spec2, spec3
from ebc_core.userdata.ignition.config import Config
from ebc_core.userdata.tree import Table


def translate(configs: Sequence[Config], budget: Budget) -> Table:
    provision: Table = {}
    for entry in (spec2 if configs[0].generation == 2 else spec3).combine(configs):
        fields = {key: value for key, value in entry.fields.items() if key != "dropins" or value}
        try:
            if isinstance(fields.get("contents"), dict):
                fields["contents"] = settled(fields["contents"], budget)
            if "append" in fields:
                fields["append"] = [settled(each, budget) for each in fields["append"]]
        except Failure as failure:
            raise Failure(f"{entry.place}: {failure}") from None
        if fields.get("hard") and fields.get("target", "/")[:1] not in ("/", ""):
            fields["target"] = f"/{fields['target']}"  # Ignition looks for it from the root.
        for key in ("groups", "ssh-authorized-keys"):
            if key in fields:
                fields[key] = list(dict.fromkeys(fields[key]))
        provision.setdefault(entry.section, {})[entry.key] = fields
    return {"provision": provision} if provision else {}


def tidied(given: Table) -> Table:
    """A resource without the blanks that merging needed. No source means no bytes."""
    headers = {name: value for name, value in given.get("headers", {}).items() if value is not None}
    return {"source": "data:,"} | {k: v for k, v in (given | {"headers": headers}).items() if v}


def settled(given: Table, budget: Budget) -> str | Table:
    """What a data URL holds is verified now, and becomes plain text where it is text."""
    wanted = tidied(given)
    if not resource.is_inline(wanted["source"]):
        resource.check(wanted)
        return wanted
    content = resource.inline(wanted, budget)
    try:
        if b"\0" not in content:
            return content.decode()
    except UnicodeDecodeError:
        pass
    return {"source": f"data:;base64,{binascii.b2a_base64(content, newline=False).decode()}"}
