"""The one decoder: bytes from any source into a `settings` table."""

import itertools
from collections.abc import Iterator, Sequence

from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import lost_additions, merge
from ebc_core.settings.tree import Table
from ebc_core.userdata import deferral, kinds
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.parts import Part
from ebc_core.userdata.pieces import Context, Document, Item, Piece, Reference


def decode(
    data: bytes,
    source: str,
    fetch: bool = True,
    origin: Origin | None = None,
    folder: str | None = None,
) -> Table | None:
    """The settings in `data`, or None for no data. `source` names it in messages.

    Without `fetch`, references to the network are left out, with a warning. Without
    `origin`, this is a workstation, which knows nothing of the machine. Without `folder`, a
    Butane config can have no local files.
    """
    context = Context(fetch, origin or Origin())
    context.budget.charge(len(data), source)
    with context.closing:
        whole = Piece(source, data, folder=folder, is_trusted=context.origin.is_trusted)
        documents = list(_documents(whole, context))
    for name, command in context.scripts.items():
        script = {"provision": {"commands": {name: command}}}
        context.origin.parts.append(Part(context.script_parts[name], script))
    tables = list(_translated(documents, context))
    if context.scripts:
        tables[:0] = [
            {"provision": context.for_scripts},
            {"provision": {"commands": context.scripts}},
        ]
    for _, warning in lost_additions(tables):
        log.warn(f"{source}: {warning}")
    settings = merge(tables)
    deferral.drop_needless(settings, context.origin.on_node)
    return _with_fetch_options(settings, context) if tables or context.has_includes else None


def _documents(whole: Piece, context: Context) -> Iterator[Document | Part]:
    """Everything inside the user data and referenced by it, lowest priority first."""
    # Not recursion, which would keep every layer's bytes in memory until the end.
    pending: list[Item] = [whole]
    while pending:
        item = pending.pop()
        if not isinstance(item, Piece | Reference):
            yield item
            continue
        try:
            with context.going_on_after_error():
                pending += reversed(_inside(item, context))
        except Failure as failure:
            if not context.origin.is_vendor_data or context.budget.is_spent():
                raise
            log.advise(f"skipping vendor data: {failure}")


def _inside(item: Piece | Reference, context: Context) -> Sequence[Item]:
    if isinstance(item, Reference):
        from ebc_core.userdata import references  # It loads the URL parser, which is slow.

        return references.follow(item, context)
    if item.depth > limits.NESTING:
        raise Failure(f"{item.name}: {limits.TOO_DEEP}")
    read, origin = kinds.reader_for(item, context), context.origin
    if origin.salvage:
        return origin.salvage(read, item, context)
    try:
        return read(item, context)
    except Failure as failure:
        # Whatever a reference leads to is meant for us.
        if not origin.skips_application_data or item.urls or not kinds.is_last_resort(read):
            raise
        from ebc_core.userdata import application_data  # Only a failure needs it.

        if not application_data.is_for_an_application(item.data):
            raise
        if not origin.skips_application_data():
            hint = (
                "if it is for an application, a boot skips it where the image has "
                "early-boot-config-cloud, or sets provision.skip-application-data in a drop-in"
            )
            raise Failure(f"{failure}; {hint}") from None
        log.advise(
            f"{item.name} is in none of our formats, and is left to the application it is for"
        )
        return []


def _translated(documents: list[Document | Part], context: Context) -> Iterator[Table]:
    for translate, run in itertools.groupby(documents, lambda d: getattr(d, "translate", None)):
        if translate:
            contents = [each.content for each in run if isinstance(each, Document)]
            with context.going_on_after_error():
                yield translate(contents, context)
        else:
            parts = [each for each in run if isinstance(each, Part)]
            context.origin.parts += parts
            yield from (part.settings for part in parts)


def _with_fetch_options(settings: Table, context: Context) -> Table:
    """The later file downloads use what the references needed, unless TOML says otherwise."""
    met = context.fetch_options.as_setting()
    provision = settings.setdefault("provision", {}) if met else None
    if isinstance(provision, dict) and isinstance(own := provision.get("fetch", {}), dict):
        provision["fetch"] = met | own
        if isinstance(added := own.get("ca-certificates"), list):
            provision["fetch"]["ca-certificates"] = met.get("ca-certificates", []) + added
    return settings
