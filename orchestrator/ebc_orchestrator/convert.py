"""`convert`: any user data as settings."""

from collections.abc import Sequence

from ebc_core.runtime import log, report
from ebc_core.runtime.entry import output
from ebc_core.settings import settings_json, toml_writer
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import lookup
from ebc_core.settings.validation import validated
from ebc_core.userdata import named_files
from ebc_core.userdata.origin import Origin


def convert_files(files: Sequence[str], form: str, fetch: bool) -> None:
    origin = Origin()
    _, layers = named_files.read_layers(files, fetch, origin)
    for layer in layers:
        _leave_out_unsupported(layer)
    settings = validated(layers)
    if origin.stand_ins:
        log.warn(
            f"the template's variables did not carry over: {', '.join(sorted(origin.stand_ins))} "
            "stand as example-NAME or 192.0.2.1; replace those, or name a file with "
            "[settings.platform] first"
        )
    if not origin.wants_vendor_data:
        log.warn("vendor_data did not carry over: only a cloud-config can turn vendor data off")
    if form == "toml":
        output(toml_writer.tidy({"settings": settings}).rstrip("\n"))
    elif form == "json":
        output(report.as_json({"settings": settings}))
    else:
        desc = " and ".join(layer.name for layer in layers)
        output(log.printable_document(settings_json.dumps(settings, desc)))


def _leave_out_unsupported(layer: Layer) -> None:
    found = lookup(layer.settings, "provision", "cloud-config", "unsupported")
    if isinstance(found, dict):
        for key, place in found.items():
            log.warn(f"{place}: {key} did not carry over, since it is not supported")
        provision = layer.settings["provision"]
        del provision["cloud-config"]["unsupported"]
        if not provision["cloud-config"]:
            del provision["cloud-config"]
