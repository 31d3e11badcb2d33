"""Telling whoever comes to the machine that it is in safe mode, and which step failed."""

from contextlib import suppress

from ebc_core.runtime import files, node, selinux, tools
from ebc_core.runtime.errors import Failure
from ebc_core.state.safe_mode import ISSUE, MOTD, step_of


def text(reason: str) -> str:
    return (
        f"early-boot-config: this machine is in SAFE MODE, since its first boot failed in the "
        f"{step_of(reason)}.\n"
        "`sudo early-boot-config status` says why. "
        "Correct the cause, then run `sudo early-boot-config rerun` or reboot."
    )


def post(reason: str) -> None:
    for path in (ISSUE, MOTD):
        files.write(node.path(path, follow=False), f"\n{text(reason)}\n\n".encode(), 0o644)
    if node.is_live():
        selinux.relabel([ISSUE, MOTD])
        _redraw_login_prompts()


def take_down() -> None:
    for path in (ISSUE, MOTD):
        files.remove(node.path(path, follow=False))
    if node.is_live():
        _redraw_login_prompts()


def _redraw_login_prompts() -> None:
    with suppress(Failure):  # The image may have no agetty.
        tools.run("agetty", "--reload")
