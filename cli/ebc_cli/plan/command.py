"""From the layers to a printed plan. ebc-apply works out the changes."""

from collections.abc import Sequence

import msgspec

from ebc_apply.plan import describe
from ebc_apply.plan_report import Report
from ebc_cli import lockouts, mistakes
from ebc_cli.plan import document, layers, text
from ebc_core.runtime import log, report
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.parsing import parse
from ebc_core.schema.passed_on import near_misses
from ebc_core.schema.validation import validated
from ebc_core.schema.vendor_entries import Choice
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table
from ebc_core.state import consumers
from ebc_orchestrator.discover import Provider


def plan(
    providers: Sequence[Provider], files: Sequence[str], fetch: bool, reveal: bool, as_json: bool
) -> bool:
    """Print the plan, and tell whether it has changes."""
    found = layers.of_first_boot(providers, files, fetch)
    settings = validated(found)
    for warning in (
        *near_misses(settings),
        *map(str, lockouts.find(settings, parse(settings).provision)),
        *map(str, mistakes.find(settings)),
        *layers.silent_but_required(settings, found, providers),
        *consumers.missing(settings, sent_to_api=False),
    ):
        log.warn(warning)
    whole = document.build(found, settings, _ask_apply(settings, fetch, found), reveal)
    output(report.as_json(msgspec.to_builtins(whole)) if as_json else text.render(whole))
    return whole.changes > 0


def _ask_apply(settings: Table, fetch: bool, found: Sequence[Layer]) -> Report:
    try:
        return describe(settings, fetch, Choice.of([(x.settings, x.vendor) for x in found]))
    except (Failure, OSError) as error:
        log.error(describe_error(error))
        raise Failure("there is no plan, since ebc-apply would fail with the error above") from None
