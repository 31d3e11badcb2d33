"""The files of cloud-init that other programs read, as a view of our state.

Every boot writes them, so this module reads only small files, uses no struct and waits for no disk.
Those under /var/lib/cloud are links into our own folder, and so cannot pass for cloud-init's.
"""

import json
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from ebc_core import state
from ebc_core.runtime import etc_cloud, files, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings import instance_data
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import cloud_init_data
from ebc_core.state.phases import COMMANDS

VERSION = "25.1"  # The release of cloud-init that we answer for.
FOLDER = "/var/lib/cloud"
OUTPUT_LOG = "/var/log/cloud-init-output.log"
STATUS, RESULT = f"{state.CLOUD_INIT_RUN}/status.json", f"{state.CLOUD_INIT_RUN}/result.json"
PUBLIC_DATA = f"{state.CLOUD_INIT_RUN}/instance-data.json"
ROOTS_DATA = f"{state.CLOUD_INIT_RUN}/instance-data-sensitive.json"
# cloud-init's stages in their order, with our steps in each.
STAGES = {
    "init-local": ("gather",),
    "init": ("network", "early", "disks", "files"),
    "modules-config": (),
    "modules-final": ("commands",),
}
_FINISHED = f"{state.CLOUD_INIT_INSTANCE}/boot-finished"
_INSTANCE_ID = f"{state.CLOUD_INIT_INSTANCE}/instance-id"
_LINKS = {
    f"{FOLDER}/instance": state.CLOUD_INIT_INSTANCE,
    f"{FOLDER}/data/instance-id": _INSTANCE_ID,
    f"{FOLDER}/data/status.json": STATUS,
    f"{FOLDER}/data/result.json": RESULT,
    OUTPUT_LOG: state.COMMANDS_LOG,
}
# Where a real cloud-init's files go when our links take their names.
_SET_ASIDE = {
    f"{FOLDER}/data/instance-id": f"{FOLDER}/data/previous-instance-id",
    OUTPUT_LOG: "/var/log/cloud-init-output.old.log",
}
_ONLY_ROOT = "run `early-boot-config status` as root"


def keep_facts(settings: Table, given: Iterable[Mapping[str, Any]]) -> None:
    """Store what the view needs of new settings, with what the providers gave beside them."""
    if lookup(settings, "provision", "cloud-init-interface") is not True:
        state.remove(state.INSTANCE_DATA)
        return
    record = {"platform": _platform_in(settings), "ds": {}}
    with suppress(Failure):  # Settings may be delivered again without their providers.
        earlier = state.read_record(state.INSTANCE_DATA) or {}
        if earlier.get("platform") == record["platform"]:
            record["ds"] = earlier.get("ds", {})
    for each in given:
        record["ds"] = each.get("ds", record["ds"])
    state.write_record(state.INSTANCE_DATA, record)


def publish(has_ended: bool = False) -> None:
    """Bring the files up to date with the public record. A failure costs the caller nothing.

    `has_ended` says that a step which has not finished is not going to.
    """
    with suppress(Failure, OSError, ValueError, LookupError, TypeError):
        if (public := state.read_record(state.PUBLIC)) and (facts := _facts()) is not None:
            _write(public, facts, has_ended or _is_over(public))
        elif state.exists(state.CLOUD_INIT_INSTANCE):
            _withdraw()


def _facts() -> Table | None:
    """Return the platform's facts and `ds`, or None if the view is off."""
    if record := state.read_record(state.INSTANCE_DATA):
        return record
    if not etc_cloud.is_ours():
        return None
    settings = state.read_settings() or {}  # They are from before -cloud, or the gather has failed.
    if lookup(settings, "provision", "cloud-init-interface") is False:
        return None
    if not settings:
        from ebc_core.settings.merge import merge  # Only safe mode has these layers.

        settings = merge((state.read_record(state.ACCESS) or {}).get("layers", {}).values())
    return {"platform": _platform_in(settings), "ds": {}}


def _platform_in(settings: Table) -> Table:
    return found if isinstance(found := settings.get("platform"), dict) else {}


def _is_over(public: Table) -> bool:
    outcomes = {outcome for _, outcome, _ in public["steps"]}
    if "unfinished" in outcomes or state.exists(state.REBOOT_PENDING):
        return False
    if "failed" in outcomes or public["in_safe_mode"]:
        return True
    return "due" not in outcomes and not _are_commands_to_come()


def _are_commands_to_come() -> bool:
    """Tell whether the commands phase has work at every boot, and has not run in this one."""
    if not (node.is_live() and COMMANDS.is_due()):
        return False
    from ebc_core.state import command_records  # It loads msgspec, which an idle boot does without.

    return (state.read_record(COMMANDS.report) or {}).get("boot") != command_records.boot_id()


def _write(public: Table, facts: Table, has_ended: bool) -> None:
    if not has_ended:
        for name in (_FINISHED, RESULT):
            _remove(name)
    whole = cloud_init_data.document(facts["platform"], facts["ds"])
    _put(ROOTS_DATA, _as_json(whole), 0o600)
    _put(PUBLIC_DATA, _as_json(cloud_init_data.for_anyone(whole)))
    _put(f"{state.CLOUD_INIT_RUN}/cloud-id", f"{whole['v1']['cloud_id']}\n")
    status = _status(public, instance_data.data_source(whole["v1"]), has_ended)
    _put(STATUS, _as_json({"v1": status}))
    is_first_end = has_ended and not state.exists(RESULT)
    if has_ended:
        errors = [text for stage in STAGES for text in status[stage]["errors"]]
        _put(RESULT, _as_json({"v1": {"datasource": status["datasource"], "errors": errors}}))
    _put(_INSTANCE_ID, f"{whole['v1']['instance_id']}\n")
    if has_ended and (is_first_end or not state.exists(_FINISHED)):
        now = time.strftime("%a, %d %b %Y %H:%M:%S %z", time.gmtime())
        _put(_FINISHED, f"{_uptime()} - {now} - v. {VERSION}\n")
    _link()


def _status(public: Table, source: str, has_ended: bool) -> Table:
    """Return status.json's `v1`. A stage's times are when this boot first saw it begin and end."""
    earlier = lookup(state.read_json(STATUS) or {}, "v1") or {}
    outcomes = {name: outcome for name, outcome, _ in public["steps"]}
    status: Table = {"datasource": source, "stage": None}
    for stage, steps in STAGES.items():
        own = {name: outcomes[name] for name in steps if outcomes.get(name, "ok") != "ok"}
        is_last, is_reached = stage == "modules-final", status["stage"] is None
        is_finished = has_ended or (is_reached and not own and not is_last)
        if is_reached and not is_finished:
            status["stage"] = stage
        times = {"start": is_reached, "finished": is_finished}
        status[stage] = {
            key: (lookup(earlier, stage, key) or _uptime()) if has_come else None
            for key, has_come in times.items()
        }
        failed = [name for name, outcome in own.items() if has_ended and outcome != "due"]
        status[stage]["errors"] = [f"The step {x} has not succeeded; {_ONLY_ROOT}." for x in failed]
        status[stage]["recoverable_errors"] = {}
    has_errors = any(status[stage]["errors"] for stage in STAGES)
    if has_ended and public["has_problems"] and not has_errors:
        status["modules-final"]["errors"] = [f"Something has not succeeded; {_ONLY_ROOT}."]
    if public["is_degraded"]:
        status["init"]["recoverable_errors"] = {
            "WARNING": [f"Something is left out; {_ONLY_ROOT}."]
        }
    return status


def _link() -> None:
    """Put our links in place. cloud-init's own records stay until we have taken over from them."""
    may_replace = state.exists(state.DELIVERY)
    for name, target in _LINKS.items():
        path = node.path(name, follow=False)
        if _is_our_link(name) or (os.path.lexists(path) and not may_replace):
            continue
        if os.path.islink(path):
            os.unlink(path)
        elif os.path.lexists(path):
            os.replace(path, node.path(_SET_ASIDE.get(name, f"{name}.old"), follow=False))
        files.make_directory(os.path.dirname(path))
        os.symlink(_way_to(target, path), path)
    if not state.exists(state.COMMANDS_LOG):
        files.make_directory(node.path(state.LOGS), 0o700)
        os.close(os.open(node.path(state.COMMANDS_LOG), os.O_WRONLY | os.O_CREAT, 0o600))


def _way_to(target: str, link: str) -> str:
    """Return a relative path, which is right from outside an image too."""
    return os.path.relpath(node.path(target), os.path.realpath(os.path.dirname(link)))


def _is_our_link(name: str) -> bool:
    path = node.path(name, follow=False)
    return os.path.islink(path) and os.readlink(path) == _way_to(_LINKS[name], path)


def _withdraw() -> None:
    for name in (*filter(_is_our_link, _LINKS), STATUS, RESULT, PUBLIC_DATA, ROOTS_DATA):
        _remove(name)
    for name in (f"{state.CLOUD_INIT_RUN}/cloud-id", _FINISHED, _INSTANCE_ID):
        _remove(name)
    os.rmdir(node.path(state.CLOUD_INIT_INSTANCE))


def _put(name: str, text: str, mode: int = 0o644) -> None:
    path, data = node.path(name, follow=False), text.encode(errors="replace")
    with suppress(FileNotFoundError), open(path, "rb") as file:
        if file.read() == data and not os.path.islink(path):
            return
    files.write(path, data, mode, is_durable=False)


def _remove(name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(node.path(name, follow=False))


def _as_json(document: Table) -> str:
    return json.dumps(document, indent=1, sort_keys=True) + "\n"


def _uptime() -> float:
    return round(time.clock_gettime(time.CLOCK_BOOTTIME), 2)
