"""The shell line that starts a boot's two units side by side, as systemd does."""

import re

from support.node import REPOSITORY

UNITS = ("early-boot-config", "ebc-apply")


def text(unit):
    return (REPOSITORY / f"packaging/systemd/{unit}.service").read_text()


def side_by_side(root=""):
    """Each gets its command and its runtime folder from its unit file. Both must succeed."""
    folders, commands = [], []
    for unit in UNITS:
        keys = dict(re.findall(r"(?m)^(\w+)=(.*)", text(unit)))
        folders.append(f"{root}/run/{keys['RuntimeDirectory']}")
        commands.append(
            f"RUNTIME_DIRECTORY={folders[-1]} {keys['ExecStart'].removeprefix('/usr/bin/')}"
        )
    return f"mkdir -p {' '.join(folders)}; {commands[0]} & {commands[1]}; wait $!"
