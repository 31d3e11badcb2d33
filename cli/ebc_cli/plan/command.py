"""From the layers to a printed plan. ebc-apply works out the changes."""

from collections.abc import Sequence

import msgspec

from ebc_apply.plan import describe, logins_in_safe_mode
from ebc_apply.plan_report import Login, Report
from ebc_cli import lockouts, mistakes
from ebc_cli.plan import document, layers, text
from ebc_core.runtime import log, node, report
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.parsing import parse
from ebc_core.schema.passed_on import near_misses
from ebc_core.schema.validation import validated
from ebc_core.schema.vendor_entries import Choice
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table
from ebc_core.state import consumers
from ebc_core.state.safe_mode import SavedAccess
from ebc_orchestrator import access, signed_only
from ebc_orchestrator.discover import Provider


def plan(
    providers: Sequence[Provider],
    files: Sequence[str],
    fetch: bool,
    reveal: bool,
    as_json: bool,
    files_dir: str | None,
) -> bool:
    """Print the plan, and tell whether it has changes."""
    found = layers.of_first_boot(providers, files, fetch, files_dir)
    settings = validated(found)
    if node.takes_only_signed():
        signed_only.check(settings)
    for warning in (
        *near_misses(settings),
        *map(str, lockouts.find(settings, parse(settings).provision)),
        *map(str, mistakes.find(settings)),
        *layers.silent_but_required(settings, found, providers),
        *consumers.missing(settings, sent_to_api=False),
    ):
        log.warn(warning)
    whole = document.build(found, settings, _ask_apply(settings, fetch, found), reveal)
    after_failure = _after_a_failure(found, providers)
    if as_json:
        extra = {"safe_mode_logins": msgspec.to_builtins(after_failure)}
        output(report.as_json(msgspec.to_builtins(whole) | extra))
    else:
        output(text.render(whole, after_failure))
    return whole.changes > 0


def _after_a_failure(found: Sequence[Layer], providers: Sequence[Provider]) -> list[Login] | None:
    """Return who could log in to safe mode, or None if that is off."""
    roles = {each.name: each.role for each in providers} | {layers.EXAMPLE_FACTS: "facts"}
    saved = {each.name: access.access_in(each.settings, roles.get(each.name)) for each in found}
    if not access.is_on(saved):
        return None
    user_data = [name for name in saved if not roles.get(name)]
    return logins_in_safe_mode(SavedAccess({}, saved, user_data=user_data))


def _ask_apply(settings: Table, fetch: bool, found: Sequence[Layer]) -> Report:
    try:
        return describe(settings, fetch, Choice.of([(x.settings, x.vendor) for x in found]))
    except (Failure, OSError) as error:
        log.error(describe_error(error))
        raise Failure("there is no plan, since ebc-apply would fail with the error above") from None
