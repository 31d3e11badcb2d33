"""`convert`: any user data as settings."""

import functools
import os
from collections.abc import Sequence

from ebc_core.runtime import log, offline, report
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure
from ebc_core.schema.validation import validated
from ebc_core.settings import settings_json, toml_writer
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table, lookup
from ebc_core.userdata import hand_over, named_files
from ebc_core.userdata.origin import Facts, Origin
from ebc_orchestrator import gather
from ebc_orchestrator.discover import Choice, discover

_ASKING_VARIABLE = "EARLY_BOOT_CONFIG_ASKING_FOR_FACTS"


def convert_files(
    files: Sequence[str], form: str, fetch: bool, files_dir: str | None = None
) -> None:
    if form == "provider":
        _as_provider(files, fetch)
        return
    origin = Origin(files_dir=files_dir)
    origin.skips_application_data = lambda: False  # No image is known.
    origin.may_stay_encrypted = False
    _, layers = named_files.read_layers(files, fetch, origin)
    settings = validated(layers)
    _leave_out_skipped(settings)
    if not settings:
        log.warn("the input gives no settings")
    elif origin.has_cloud_init_format:  # A boot looks into those folders, and here we cannot.
        settings.setdefault("provision", {}).setdefault("script-folders", True)
    if origin.stand_ins:
        log.warn(
            f"the template's variables did not carry over: {', '.join(sorted(origin.stand_ins))} "
            "stand as example-NAME or 192.0.2.1; replace those, or name a file with "
            "[settings.platform] first"
        )
    if not origin.wants_vendor_data:
        log.warn("vendor_data did not carry over: only a cloud-config can turn vendor data off")
    if form == "toml":
        output(toml_writer.dumps({"settings": settings}).rstrip("\n"))
    else:
        output(report.as_json({"settings": settings}))


def _as_provider(files: Sequence[str], fetch: bool) -> None:
    """Print the files as a built-in provider would.

    The gather validates, once it has every layer.
    """
    with hand_over.on_failure():
        _, layers = named_files.read_layers(files, fetch, Origin(_facts_of_the_node, on_node=True))
    desc = " and ".join(layer.name for layer in layers)
    parts = {n: each for x in layers for n, each in (x.parts or {x.name: x.settings}).items()}
    if settings := merge(layer.settings for layer in layers):
        parts = {} if set(parts) == {desc} else parts
        output(settings_json.dumps(settings, desc, parts, is_decoded=True))
    else:
        log.info(f"no user data in {desc}")


@functools.cache
def _facts_of_the_node() -> Facts:
    """Run the providers of facts for a template, as a built-in provider asks its own platform."""
    if _ASKING_VARIABLE in os.environ:  # One of those has a template itself.
        return Facts({}, {})
    os.environ[_ASKING_VARIABLE] = "1"
    try:
        providers = [each for each in discover(Choice()) if each.role == "facts"]
    except Failure:  # A workstation has none.
        providers = []
    layers = gather.layers(gather.run_all(providers, only_offline=offline.is_on()))
    found = merge(layer.settings for layer in layers).get("platform")
    return Facts(found if isinstance(found, dict) else {}, {})


def _leave_out_skipped(settings: Table) -> None:
    """Remove the record of the unsupported keys, all of which `skip-keys` has let pass."""
    found = lookup(settings, "provision", "cloud-config", "unsupported")
    if isinstance(found, dict):
        for key, place in found.items():
            log.warn(f"{place}: {key} did not carry over, since it is not supported")
        del settings["provision"]["cloud-config"]["unsupported"]
