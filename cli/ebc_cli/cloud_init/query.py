"""`cloud-init query` and `cloud-id`: looking into instance-data.json."""

import json
import os
from typing import Any, NamedTuple

from ebc_core import state
from ebc_core.runtime import limits, log, node
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure
from ebc_core.settings import instance_data, settings_json
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import cloud_init_view as view
from ebc_core.state.cloud_init_data import REDACTED

_TEXTS = ("userdata", "vendordata")


class Files(NamedTuple):
    """The files that the command line names in place of the machine's own."""

    instance_data: str | None = None
    userdata: str | None = None
    vendordata: str | None = None


def read(given: str | None) -> Table:
    """Return the instance's data, as far as this user may see it."""
    if not given and not state.exists(view.PUBLIC_DATA):
        state.publish_for_cloud_init()  # This does nothing without root.
    is_root = os.access(node.path(view.ROOTS_DATA), os.R_OK)
    path = given or node.path(view.ROOTS_DATA if is_root else view.PUBLIC_DATA)
    if (data := limits.read_file(path)) is None:
        hint = "" if given else "; a boot writes it if provision.cloud-init-interface is true"
        raise Failure(f"there is no {path}{hint}")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or not isinstance(document.get("v1", {}), dict):
        raise Failure(f"{path} is not a JSON object like {view.PUBLIC_DATA}")
    return document


def show(
    name: str | None, everything: bool, list_keys: bool, template: str | None, files: Files
) -> None:
    if not (name or everything or list_keys or template):
        raise Failure("name a key such as v1.region, or give --all, --format or --list-keys")
    data = read(files.instance_data)
    data |= data.get("v1", {}) | dict.fromkeys(_TEXTS, "")
    is_everything = not (template or name or list_keys)
    try:
        if is_everything or any(kind in (template or name or "") for kind in _TEXTS):
            data |= _texts(files)
    except Failure as failure:
        if not is_everything:
            raise
        log.warn(f"the user data is left out: {failure}")
    if template:
        from ebc_core.userdata.envelopes import template as jinja  # Slow to load.
        from ebc_core.userdata.envelopes.template_facts import Document

        output(jinja.render(template, Document(data), "--format"))
        return
    found = _at(data, name) if name else data
    if list_keys and not isinstance(found, dict):
        raise Failure(f"{name} has no keys to list")
    found = "\n".join(sorted(found)) if list_keys else found
    text = found if isinstance(found, str) else json.dumps(found, indent=1, sort_keys=True)
    output(text)


def _at(data: Table, name: str) -> Any:
    """Return the value at a dotted path, in which an underscore also stands for - and a dot."""
    found: Any = data
    for step in name.split("."):
        keys = found if isinstance(found, dict) else {}
        alike = (key for key in keys if instance_data.alias(key) == instance_data.alias(step))
        if (key := step if step in keys else next(alike, None)) is None:
            raise Failure(f"the instance's data has no {name}; see --list-keys")
        found = keys[key]
    return found


def _texts(files: Files) -> dict[str, str]:
    """Return the user data and the vendor data. They are never stored, so the sources are asked."""
    texts = dict.fromkeys(_TEXTS, "")
    if state.exists(state.DIRECTORY) and not os.access(node.path(state.DIRECTORY), os.R_OK):
        texts = dict.fromkeys(_TEXTS, f"<{REDACTED}>")
    elif not (files.instance_data or files.userdata):
        texts = _from_the_sources()
    for kind, path in zip(_TEXTS, files[1:], strict=True):
        if path:
            texts[kind] = (limits.read_file(path) or b"").decode(errors="replace")
    return texts


def _from_the_sources() -> dict[str, str]:
    from ebc_core.state.progress import progress  # Most queries need none of these.
    from ebc_orchestrator import gather
    from ebc_orchestrator.discover import Choice, discover

    os.environ[settings_json.TEXT_VARIABLE] = "1"
    os.environ.setdefault(log.VARIABLE, "warn")
    # A tree under --root may have been booted with --variant, and have no providers of its own.
    choice = Choice() if node.is_live() else Choice("generic")
    report = progress().gather.report
    started = {each.name for each in (report and report.providers) or () if not each.skipped}
    ours = [x for x in discover(choice) if x.name in started and x.launcher and not x.role]
    with log.errors_only():
        layers = gather.layers(gather.run_all(ours, min(30.0, node.timeout())))
    given = [layer.for_cloud_init for layer in layers]
    return {kind: "\n".join(x[kind] for x in given if x.get(kind)) for kind in _TEXTS}


def show_cloud_id(long: bool, as_json: bool, given: str | None) -> int:
    """Print the cloud's name, and return the exit code."""
    if not given and not state.exists(view.PUBLIC_DATA):
        from ebc_cli.cloud_init import status  # It loads the structs.
        from ebc_core.state.public import visible_progress

        codes = {status.DISABLED: 2, status.NOT_STARTED: 3}
        if (stage := status.stage_of(visible_progress())) in codes:
            output(stage)
            return codes[stage]
    v1 = read(given).get("v1", {})
    words = [lookup(v1, key) for key in ("cloud_id", "region")[: 1 + long]]
    output(json.dumps(v1, indent=1, sort_keys=True) if as_json else "\t".join(map(str, words)))
    return 0
