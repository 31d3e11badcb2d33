"""Telling the running system of changed paths. Ignition needs none of this: it runs before it."""

import glob
import os
import posixpath
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from importlib import import_module

from ebc_apply import sections
from ebc_apply.units import starting
from ebc_apply.units.unit_install import DEPENDENCIES, UNITS, Name
from ebc_core.runtime import log, selinux, systemd, tools
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.provision import Provision
from ebc_core.settings import index

_EXTENSIONS = ("/etc/extensions", "/run/extensions", "/var/lib/extensions")
_KEYFILES = [f"{top}/NetworkManager/system-connections" for top in ("/etc", "/run", "/usr/lib")]
_MANAGERS_STATE = ("/run/systemd/netif/links", "/run/NetworkManager")
# Modules come first, since they bring sysctls with them.
_LOADERS = {"/etc/modules-load.d": "systemd-modules-load", "/etc/sysctl.d": "systemd-sysctl"}
_OURS = ("early-boot-config", "ebc-")  # Restarting these would run this boot's steps again.


def prepare(changed: Sequence[str]) -> None:
    """What must be in place before units are looked for."""
    selinux.relabel(changed)
    if _has_extension(changed):
        tools.run("systemd-sysext", "refresh")


def activate(changed: Sequence[str], to_disable: Iterable[str], held: Collection[str] = ()) -> None:
    """Put the changes in force. The units in `held` are not started yet."""
    units = _under(changed, UNITS)
    selinux.relabel(units)
    if "/etc/hostname" in changed and os.path.exists("/etc/hostname"):
        _set_hostname()
    # The same faults would not fail a later boot either.
    for folder, tool in _LOADERS.items():
        if _under(changed, folder):
            tools.run_or_warn(tool)
    if made := [path for path in _under(changed, "/etc/tmpfiles.d") if os.path.isfile(path)]:
        tools.run_or_warn("systemd-tmpfiles", "--create", *made)
    for name, places in index.WATCHES.items():
        if watched := [path for place in places for path in _under(changed, place)]:
            sections.load(name).activate(watched)
    if not systemd.is_running():
        if units:
            log.info("systemd is not running, so units take effect at the next boot")
        return
    if units or _has_extension(changed):
        systemd.run("daemon-reload")
        inside = [posixpath.relpath(path, UNITS) for path in units if path != UNITS]
        _cycle(inside, to_disable, held)
    if _under(changed, "/etc/systemd/network"):
        _queue("try-reload-or-restart", ["systemd-networkd.service"])
    # NetworkManager does not watch its keyfiles, and reloading its unit does not read them.
    if any(_under(changed, folder) for folder in _KEYFILES) and systemd.is_up(
        "NetworkManager.service"
    ):
        tools.run_or_warn("nmcli", "connection", "reload")


def activate_before_packages(
    changed: Sequence[str], to_disable: Iterable[str], provision: Provision
) -> None:
    """Put the changes in force, except for units that need the packages or the deferred files."""
    held = starting.waiting(provision) if provision.units and systemd.is_running() else set()
    for unit in sorted(held):
        log.info(f"{unit} is started after the packages and the deferred files")
    activate(changed, to_disable, held)
    if systemd.is_running():
        _queue("try-restart", starting.following(provision, changed))
    # The changes may have mended a unit that an earlier run enabled.
    new = {posixpath.basename(path) for path in changed if path.startswith(f"{UNITS}/")}
    start_what_is_down([name for name in starting.enabled(provision) if name not in held | new])


def start_what_is_down(units: list[str]) -> None:
    """Start those of these units that have failed, or that this boot wants and has never run."""
    if not systemd.is_running():
        return
    properties = (*systemd.FAILURE_PROPERTIES, "InactiveExitTimestampMonotonic", "Job")
    for unit, shown in systemd.show_each(units, *properties).items():
        is_new = shown["InactiveExitTimestampMonotonic"] == "0" and not shown["Job"]
        if systemd.has_failed(shown) and not unit.startswith(_OURS):
            with suppress(Failure):
                systemd.run("reset-failed", "--", unit)  # It may have reached its start limit.
            _queue("start", [unit])
        elif is_new and shown["SubState"] == "dead" and not _is_unwanted(unit):
            _queue("start", [unit])


def restart_readers(provision: Provision, changed: Collection[str]) -> None:
    """Restart the running units that follow one of these paths, or are enabled and name one."""
    if systemd.is_running():
        naming = {unit for unit in starting.naming(provision, changed) if unit.endswith(".service")}
        _queue("try-restart", naming | starting.following(provision, changed))


def _under(paths: Iterable[str], folder: str) -> list[str]:
    return [path for path in paths if f"{path}/".startswith(f"{folder}/")]


def _has_extension(changed: Sequence[str]) -> bool:
    images = [image for folder in _EXTENSIONS for image in glob.glob(f"{folder}/*")]
    return any(_under(changed, each) for each in (*_EXTENSIONS, *map(os.path.realpath, images)))


def _set_hostname() -> None:
    import socket

    try:
        with open("/etc/hostname", encoding="utf-8", errors="replace") as file:
            names = [line.strip() for line in file if line.strip()[:1] not in ("", "#")]
        if names and names[0] != socket.gethostname():
            socket.sethostname(names[0])
            if any(map(os.path.isdir, _MANAGERS_STATE)) and systemd.is_running():
                import_module("ebc_apply.network.renewal").ask_again()  # It is above this phase.
    except OSError as error:
        log.warn(
            f"the hostname is not set; the kernel takes 64 characters: {describe_error(error)}"
        )


def _cycle(changed: Sequence[str], to_disable: Iterable[str], held: Collection[str]) -> None:
    """Stop, restart and start units. `changed` is relative to the units folder."""
    masked, edited, links = set(), set(), set()
    for path in changed:
        first, _, inner = path.partition("/")
        if first.endswith(tuple(DEPENDENCIES.values())):
            links.add(path)
        elif first.endswith(".d"):
            edited.add(first.removesuffix(".d"))
        elif os.path.realpath(f"{UNITS}/{first}") == "/dev/null":
            masked.add(first)
        elif not inner and not _is_alias(first):
            edited.add(first)
            # An enabled unit that was masked or missing is not part of this boot yet.
            for suffix in DEPENDENCIES.values():
                links.update(glob.glob(f"*{suffix}/{glob.escape(first)}", root_dir=UNITS))
    unlinked = {link.partition("/")[2] for link in links if not os.path.lexists(f"{UNITS}/{link}")}
    disabled = set(filter(_is_unwanted, unlinked & set(to_disable)))
    _queue("stop", masked | disabled)
    # Restarting a target or a slice would restart all that requires it, this program included.
    # The reload has updated a slice, and starting a target again brings in what it now wants.
    edited -= masked | disabled
    targets = {unit for unit in edited if unit.endswith(".target")}
    _queue("try-restart", (unit for unit in edited - targets if not unit.endswith(".slice")))
    _queue("start", filter(_is_in_boot, targets))
    wanted = [link.split("/") for link in links if os.path.exists(f"{UNITS}/{link}")]
    pairs = [(each[0].rpartition(".")[0], each[1]) for each in wanted if len(each) == 2]
    in_boot = {owner for owner in {owner for owner, _ in pairs} if _is_in_boot(owner)}
    needed = {unit for owner, unit in pairs if owner in in_boot and not Name.of(unit).is_template}
    _queue("start", needed - masked - set(held))


def _is_unwanted(unit: str) -> bool:
    """Tell whether a boot would now leave this unit out. Stopping it then stops no other."""
    if Name.of(unit).is_template:
        return False
    shown = systemd.show(unit, "WantedBy", "RequiredBy", "BoundBy", "UpheldBy")
    return not any(map(_is_in_boot, " ".join(shown.values()).split()))


def _is_alias(name: str) -> bool:
    return posixpath.basename(os.path.realpath(f"{UNITS}/{name}")) != name


def _is_in_boot(unit: str) -> bool:
    """Whether it is up, or on its way."""
    if Name.of(unit).is_template:
        return False
    shown = systemd.show(unit, "ActiveState", "Job")
    return shown["ActiveState"] in ("active", "activating") or bool(shown["Job"])


def _queue(verb: str, units: Iterable[str]) -> None:
    """Never wait: a unit may be ordered after us. One that cannot be queued hinders no other."""
    for unit in sorted(units):
        if not unit.startswith(_OURS) and (name := Name.of(unit)).prefix:
            pattern = str(name._replace(instance="*")) if name.is_template else unit
            if verb == "start" or name.is_template or _is_in_boot(unit):
                log.info(f"systemctl {verb} {pattern}")
                systemd.queue(verb, pattern)
