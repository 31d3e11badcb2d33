"""Telling whoever comes to the machine that it is in safe mode, and which step failed."""

from contextlib import suppress

from ebc_core import state
from ebc_core.runtime import files, node, selinux, tools
from ebc_core.runtime.errors import Failure

PATHS = (state.SAFE_MODE_ISSUE, state.SAFE_MODE_MOTD)  # For agetty, and for pam_motd.


def text(step: str) -> str:
    return (
        f"early-boot-config: this machine is in SAFE MODE, since its first boot failed in the "
        f"{step}.\n"
        "`sudo early-boot-config status` says why. "
        "Correct the cause, then run `sudo early-boot-config rerun` or reboot."
    )


def post(step: str) -> None:
    for path in PATHS:
        files.write(node.path(path, follow=False), f"\n{text(step)}\n\n".encode(), 0o644)
    if node.is_live():
        selinux.relabel(PATHS)
        _redraw_login_prompts()


def take_down() -> None:
    for path in PATHS:
        state.remove(path)
    if node.is_live():
        _redraw_login_prompts()


def _redraw_login_prompts() -> None:
    with suppress(Failure):  # The image may have no agetty.
        tools.run("agetty", "--reload")
