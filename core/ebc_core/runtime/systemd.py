"""Talking to systemd. This is the only module that calls `systemctl`."""

import os

from ebc_core.runtime import log, node, tools
from ebc_core.runtime.errors import Failure

GATHER = "early-boot-config.service"
APPLY = "ebc-apply.service"
REPORT = "early-boot-config-report.service"
TARGET = "early-boot-config.target"
REBOOT_COMMAND = ("systemctl", "reboot")
# A plain restart would also restart every workload that requires the unit.
ALONE = "--job-mode=ignore-requirements"
FAILURE_PROPERTIES = ("SubState", "Result")
_NO_SUCH_UNIT = 5
_UP = ("active", "activating", "reloading")


def is_running() -> bool:
    """Tell whether the node is this machine, and systemd has booted it."""
    return node.is_live() and os.path.isdir("/run/systemd/system")


def run(*arguments: str, also_fine: int = 0) -> str:
    return tools.run("systemctl", *arguments, also_fine=also_fine)


def run_if_installed(verb: str, unit: str) -> None:
    run(verb, "--", unit, also_fine=_NO_SUCH_UNIT)


def queue(verb: str, unit: str, *flags: str) -> None:
    """Ask for a job without waiting for it. A refusal is only a warning."""
    tools.run_or_warn("systemctl", "--no-block", *flags, verb, "--", unit)


def restart_those_that_run(units: list[str]) -> None:
    """Restart these units now, whatever they are ordered after. A refusal is only a warning."""
    shown = show_each(units, "ActiveState")
    if running := [unit for unit, each in shown.items() if each["ActiveState"] == "active"]:
        tools.run_or_warn("systemctl", "--job-mode=ignore-dependencies", "restart", "--", *running)


def queue_if_up(verb: str, *names: str) -> None:
    """Ask for a job on the first of these units that is up. They are one unit's various names."""
    shown = show_each(list(names), "ActiveState") if is_running() else {}
    if unit := next((name for name, each in shown.items() if each["ActiveState"] in _UP), None):
        log.info(f"systemctl {verb} {unit}")
        queue(verb, unit)


def show(unit: str, *names: str) -> dict[str, str]:
    """Return these properties of a unit. One that systemd does not give is empty."""
    return _properties(run("show", f"--property={','.join(names)}", "--", unit), names)


def show_each(units: list[str], *names: str) -> dict[str, dict[str, str]]:
    """Return these properties of each unit, with one call. A template has none, and is left out."""
    if not (units := [unit for unit in units if "@." not in unit]):
        return {}
    blocks = run("show", f"--property={','.join(names)}", "--", *units).split("\n\n")
    return {unit: _properties(block, names) for unit, block in zip(units, blocks, strict=False)}


def _properties(text: str, names: tuple[str, ...]) -> dict[str, str]:
    return dict.fromkeys(names, "") | dict(line.partition("=")[::2] for line in text.splitlines())


def has_failed(shown: dict[str, str]) -> bool:
    """Tell from `FAILURE_PROPERTIES` whether a unit has failed, even if it is to be restarted."""
    is_waiting = shown["SubState"].startswith("auto-restart")
    return shown["SubState"] == "failed" or (is_waiting and shown["Result"] != "success")


def value(unit: str, name: str) -> str:
    return show(unit, name)[name]


def is_up(unit: str) -> bool:
    return value(unit, "ActiveState") in _UP


def is_busy(unit: str) -> bool:
    """Tell whether a unit is queued, has a process, or is about to be restarted."""
    shown = show(unit, "Job", "SubState")
    return bool(shown["Job"]) or shown["SubState"] not in ("dead", "exited", "failed")


def is_shutting_down() -> bool:
    try:
        return is_running() and run("is-system-running", also_fine=1).strip() == "stopping"
    except Failure:
        return False


class Notifier:
    """Tells systemd that a unit of Type=notify is ready. Child processes do not get its socket."""

    def __init__(self) -> None:
        self._address = os.environ.pop("NOTIFY_SOCKET", "")

    def ready(self) -> None:
        if not self._address:
            return
        import socket  # Slow to load, and most callers of this module have no use for it.

        address = f"\0{self._address[1:]}" if self._address[0] == "@" else self._address
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(b"READY=1", address)
        except OSError as error:
            log.warn(f"cannot tell systemd that this unit is ready: {error.strerror}")
