"""Telling whoever comes to the machine that it is in safe mode, and why."""

from contextlib import suppress

from ebc_core.runtime import files, log, node, selinux, tools
from ebc_core.runtime.errors import Failure
from ebc_core.settings.safe_mode import ISSUE, MOTD

_LONGEST_REASON = 1200  # The login prompt must stay on the screen.


def text(reason: str) -> str:
    if len(reason) > _LONGEST_REASON:
        reason = reason[:_LONGEST_REASON] + "..."
    return (
        f"early-boot-config: this machine is in SAFE MODE, since its first boot failed in the "
        f"{log.printable(reason)}\n"
        "Correct the cause, then run `sudo early-boot-config rerun` or reboot."
    )


def post(reason: str) -> None:
    notice = f"\n{text(reason)}\n\n"
    # To agetty, a backslash starts an escape.
    for path, content in ((ISSUE, notice.replace("\\", "\\\\")), (MOTD, notice)):
        files.write(node.path(path, follow=False), content.encode(errors="replace"), 0o644)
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
