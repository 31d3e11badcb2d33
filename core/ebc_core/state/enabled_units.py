"""The units that the settings have enabled. Anyone may read the preset file that names them."""

from contextlib import suppress

from ebc_core.runtime import plain_files, systemd
from ebc_core.runtime.errors import Failure

# Ignition's file. The links are made as well, since systemd reads presets before we run.
PRESET = "/etc/systemd/system-preset/20-ignition.preset"


def named_in(lines: list[str]) -> list[str]:
    """Return the units that these lines of a preset file enable."""
    rows = (line.split()[1:] for line in lines if line.startswith("enable "))
    return [
        unit.replace("@.", f"@{instance}.", 1)
        for unit, *instances in filter(None, rows)
        for instance in instances or [""]
    ]


def failed() -> list[str]:
    """Return the names of those that have failed, or that wait for a restart after a failure."""
    if systemd.is_running():
        with suppress(Failure, OSError):  # Without D-Bus, only root can ask systemd.
            names = [n for n in named_in(plain_files.lines(PRESET)) if not {"*", "?"} & set(n)]
            states = systemd.show_each(names, *systemd.FAILURE_PROPERTIES)
            return [name for name, shown in states.items() if systemd.has_failed(shown)]
    return []
