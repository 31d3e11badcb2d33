"""What the guest's serial console says of its boot."""

import re
import time
from collections import deque

from ebc_publish.trial.processes import Scratch

_LAST_LINES = 25
_LONGEST_LINE = 4096
_ESCAPES = r"\x1b(?:\[[0-9;?=!]*[A-Za-z]|[P\]][^\x1b\a]*(?:\x1b\\|\a)|[A-Za-z78])|[\r\0\x0f]"
_OURS = r"\b(?:early-boot-config|ebc-[a-z-]+|mount-discs)\[\d+\]: (.*)"
_NO_LOADER = "the firmware found nothing to boot; try the other --firmware, or give --kernel"
# After one of these, the boot gets no further.
_DEAD_ENDS = {
    r"Kernel panic - not syncing": "the guest's kernel has panicked",
    r"No bootable (device|option)|UEFI Interactive Shell": _NO_LOADER,
    r"^grub( rescue)?> ": "the boot loader cannot go on",
    r"^\(initramfs\) |(You are in|Entering) emergency mode": "the guest is in emergency mode",
}


class Console:
    def __init__(self, file: Scratch) -> None:
        self._file, self._unfinished = file, b""
        self._last: deque[str] = deque(maxlen=_LAST_LINES)
        self.has_steps = False
        self.has_login_prompt = False
        self.verdict: str | None = None  # As the first line of `status`.
        self.verdict_time = 0.0
        self.dead_end: str | None = None

    def new_steps(self) -> list[str]:
        """Read on, and return the lines that our own programs have written."""
        *whole, rest = (self._unfinished + self._file.news()).split(b"\n")
        self._unfinished = rest[-_LONGEST_LINE:]
        lines = [line for line in map(_text, whole) if line.strip()]
        self._last += lines
        steps = [found[1] for line in lines if (found := re.search(_OURS, line))]
        for line in (*lines, _text(self._unfinished)):  # A prompt has no line break.
            if not re.search(_OURS, line):
                self.has_login_prompt |= bool(re.match(r"\S+ login: ", line))
                reasons = (why for sign, why in _DEAD_ENDS.items() if re.search(sign, line))
                self.dead_end = self.dead_end or next(reasons, None)
        for step in steps:
            self.has_steps = True
            if found := re.match(r"early-boot-config: verdict: (?!running)([^;]*)", step):
                self.verdict, self.verdict_time = found[1], time.monotonic()
        return [step.removeprefix("info: ").removeprefix("early-boot-config: ") for step in steps]

    def ending(self) -> str:
        if lines := [*self._last, *filter(str.strip, [_text(self._unfinished)])]:
            return "\n".join(["The console's last lines:", *lines])
        return "The serial console is empty."


def _text(line: bytes) -> str:
    return re.sub(_ESCAPES, "", line[-_LONGEST_LINE:].decode(errors="replace"))
