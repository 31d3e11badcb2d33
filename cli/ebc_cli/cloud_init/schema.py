"""`cloud-init schema`: our own checks, with cloud-init's flags and last words."""

import re

from ebc_cli.cloud_init import query
from ebc_core.runtime import limits, log
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure
from ebc_core.schema import validation
from ebc_core.sections import network
from ebc_core.settings.settings_json import Layer
from ebc_core.state.progress import progress
from ebc_core.userdata.decode import decode
from ebc_core.userdata.envelopes import template
from ebc_core.userdata.envelopes.template_facts import Document
from ebc_core.userdata.formats import yaml_reader
from ebc_core.userdata.formats.network.translate import translate
from ebc_core.userdata.origin import Origin


def check(
    path: str | None, system: bool, is_network: bool, facts: str | None, annotate: bool
) -> None:
    """Fail if the user data has an error, or a flaw that would make the boot degraded."""
    if bool(path) == system:
        raise Failure("give either --config-file or --system")
    if path and (data := limits.read_file(path)) is None:
        raise Failure(f"{path}: there is no such file")
    flaws = _flaws_in(path, data or b"", is_network, facts) if path else _flaws_of_the_gather()
    if not flaws:
        output(f"Valid schema {path or 'user-data'}")
        return
    if path and annotate:
        output(_annotated((data or b"").decode("utf-8-sig", errors="replace"), flaws))
    else:
        output(f"Invalid user-data {path or ''}".strip())
    raise Failure("\n".join(["Invalid schema:", *flaws]))


def _flaws_of_the_gather() -> list[str]:
    if not (report := progress().gather.report):
        raise Failure("no user data has been gathered on this machine")
    return [text for text in (report.error, *report.warnings) if text and not log.is_advice(text)]


def _flaws_in(path: str, data: bytes, is_network: bool, facts: str | None) -> list[str]:
    origin = Origin(finds_all_errors=True)
    with log.collecting_warnings() as warnings:
        try:
            text = data.decode("utf-8-sig", errors="replace")
            if is_network:
                network.parse(translate(yaml_reader.loads(text, all_text=True), log.warn))
            else:
                data = _rendered(text, path, facts) or data
                settings = decode(data, path, fetch=False, origin=origin) or {}
                validation.validated([Layer(path, path, settings)])
        except Failure as failure:
            origin.errors.append(failure)
    return [*map(str, origin.errors), *(text for text in warnings if not log.is_advice(text))]


def _rendered(text: str, path: str, facts: str | None) -> bytes | None:
    """Return a template as these facts make it. Without them, the decoder uses examples."""
    header, _, rest = text.partition("\n")
    if not (facts and re.match(r"(?i)## *template: *jinja", header)):
        return None
    given = query.read(facts)
    return template.render(rest, Document(given | given.get("v1", {})), path).encode()


def _annotated(text: str, flaws: list[str]) -> str:
    lines = text.splitlines()
    for number, flaw in enumerate(flaws, 1):
        if (place := re.search(r"\bline (\d+)", flaw)) and 0 < int(place[1]) <= len(lines):
            lines[int(place[1]) - 1] += f"\t\t# E{number}"
    return "\n".join([*lines, "", *(f"# E{n}: {flaw}" for n, flaw in enumerate(flaws, 1))])
