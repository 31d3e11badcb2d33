"""`check`: decoding and validating files on a workstation, and finding every error in one run."""

from collections.abc import Sequence

from ebc_cli import findings, lockouts, mistakes, sizes, url_check
from ebc_core.runtime import log, report
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure
from ebc_core.schema import faults, validation
from ebc_core.schema.parsing import parse
from ebc_core.schema.passed_on import acted_on, near_misses, passed_on
from ebc_core.settings.tree import InvalidSetting, Table
from ebc_core.userdata import unverified
from ebc_core.userdata.formats import foreign
from ebc_core.userdata.named_files import read_layers
from ebc_core.userdata.origin import Origin


def check_files(
    files: Sequence[str],
    fetch: bool,
    strict: bool,
    as_json: bool,
    files_dir: str | None = None,
    signers: str | None = None,
) -> None:
    origin = Origin(finds_all_errors=True, files_dir=files_dir)
    origin.skips_application_data = lambda: False  # No image is known.
    origin.signers = signers
    networks: list[str] = []

    def check_network(name: str, data: bytes) -> bool:
        if not foreign.is_network_config(name, data):
            return False
        from ebc_core.userdata.formats.network import document  # Slow to load.

        document.check(data, name, origin.errors.append)
        networks.append(name)
        return True

    with log.collecting_warnings() as warnings:
        inputs, layers = read_layers(files, fetch, origin, check_network)
        origin.mention_stand_ins()
        settings = _usable(validation.merged_with_warnings(layers), fetch, origin) if layers else {}
    names = ["stdin" if name == "-" else name for name in files]
    errors = findings.in_order(map(str, origin.errors), names)
    if strict and warnings and not errors:
        message = f"{report.count(len(warnings), 'warning')}, and --strict allows none"
        errors = findings.in_order([message], names)
    measured = [] if errors else [sizes.measure(name, data) for name, data in inputs]
    ours, others = acted_on(settings), passed_on(settings)
    if as_json:
        found = {"files": measured, "settings": sorted(settings)}
        found |= {"acted_on": ours, "passed_on": others}
        found |= {"network_configs": networks} if networks else {}
        verdict = {
            "valid": not errors,
            "errors": [each._asdict() for each in errors],
            "warnings": [each._asdict() for each in findings.in_order(warnings, names)],
        }
        output(report.as_json(verdict if errors else verdict | found))
    if errors:
        _fail([each.message for each in errors])
    if not as_json:
        nothing = "nothing that is acted on" if others else "nothing"
        lines = [*map(sizes.as_text, measured), f"Valid. Sets {', '.join(ours) or nothing}."]
        if origin.has_unopened:
            lines[-1] = "Valid outside the encryption. To check what is inside, give --identity."
        if others:
            lines.append(f"Passed on, but not acted on: {', '.join(others)}.")
        said = [f"{name} is a valid network-config, for a NoCloud seed." for name in networks]
        output("\n".join([*said, *(lines if inputs else ())]))


def _usable(merged: Table, fetch: bool, origin: Origin) -> Table:
    """Return the settings without what is at fault. The faults are added to `origin.errors`."""
    found, settings = faults.find_all(merged)
    parsed = parse(settings)
    try:
        validation.check_parsed(parsed)
    except InvalidSetting as fault:
        found.append(fault)
    for warning in near_misses(settings):
        log.warn(warning)
    places = findings.Places(origin.parts)
    for doubt in (*lockouts.find(settings, parsed.provision), *mistakes.find(settings)):
        log.warn(places.before(doubt))
    if not found and not origin.errors and (risk := lockouts.after_a_failure(parsed.provision)):
        log.warn(risk)
    found += unverified.find(parsed) if origin.signers else []
    found += url_check.failures(parsed.provision) if fetch else []
    origin.errors += [Failure(places.before(fault)) for fault in found]
    return settings


def _fail(messages: list[str]) -> None:
    if len(messages) == 1:
        raise Failure(messages[0])
    for message in messages:
        log.error(message)
    is_cut_short = len(messages) >= faults.MOST
    raise Failure(f"{len(messages)} errors{', and there may be more' if is_cut_short else ''}")
