"""`providers`: which providers there are, and whether a boot would start each."""

from typing import NamedTuple

from ebc_core.runtime import log, report
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure
from ebc_orchestrator.discover import Provider


class _Row(NamedTuple):
    name: str
    path: str
    target: str
    masked: bool
    problem: str | None = None
    skipped: str | None = None

    def note(self) -> str:
        if self.skipped:
            return f"(not started: {self.skipped})"
        return "(masked)" if self.masked else ""


def list_providers(providers: list[Provider], as_json: bool) -> None:
    rows = list(map(_row, providers))
    if as_json:
        output(report.as_json([row._asdict() for row in rows]))
    else:
        output(report.columns([(row.name, row.path, row.note()) for row in rows]))
        log.info("to try one, run its path; ours show each request with --log-level trace")
    if problems := [row.problem for row in rows if row.problem]:
        raise Failure("\n".join(problems))


def _row(provider: Provider) -> _Row:
    row = _Row(provider.name, provider.path, provider.target, provider.masked)
    try:
        return row if provider.masked else row._replace(skipped=provider.reason_to_skip())
    except Failure as failure:
        return row._replace(problem=str(failure))
