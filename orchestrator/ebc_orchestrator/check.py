"""`check`: decoding and validating files on a workstation."""

from collections.abc import Sequence

from ebc_core.runtime import log, report
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure
from ebc_core.settings.passed_on import acted_on, passed_on
from ebc_core.settings.schema.parsing import parse
from ebc_core.userdata.named_files import load_files
from ebc_orchestrator import sizes, url_check


def check_files(files: Sequence[str], fetch: bool, strict: bool, as_json: bool) -> None:
    inputs, settings = load_files(files, fetch)
    if fetch:
        url_check.try_all(parse(settings).provision)
    if strict and log.warnings:
        count = "1 warning" if log.warnings == 1 else f"{log.warnings} warnings"
        raise Failure(f"{count}, and --strict allows none")
    measured = [sizes.measure(name, data) for name, data in inputs]
    ours, others = acted_on(settings), passed_on(settings)
    if as_json:
        found = {"files": measured, "settings": sorted(settings)}
        output(report.as_json(found | {"acted_on": ours, "passed_on": others}))
        return
    nothing = "nothing that is acted on" if others else "nothing"
    lines = [*map(sizes.as_text, measured), f"Valid. Sets {', '.join(ours) or nothing}."]
    if others:
        lines.append(f"Passed on, but not acted on: {', '.join(others)}.")
    output("\n".join(lines))
