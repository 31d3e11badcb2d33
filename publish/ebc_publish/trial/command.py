"""The command, from the user data to the exit code."""

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from ebc_core.runtime import log
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_publish import payload, sdk, seed

with sdk.importing("try", "pycdlib", extra="iso"):
    from ebc_publish import disc
with sdk.importing("try", "cryptography", extra=None):
    from ebc_publish.trial.guest import Guest, Machine
    from ebc_publish.trial.verdict import Verdict, await_verdict

_SHELL = "command -v bash >/dev/null && exec bash -l; exec sh -l"


def try_image(
    files: Sequence[str],
    files_dir: str | None,
    run: str | None,
    shell: bool,
    reboot: bool,
    limit: float,
    **flags: Any,
) -> int:
    """Boot the image, and return the exit code. `flags` describe the machine and the seed."""
    machine = Machine(*map(flags.pop, Machine._fields))
    if shell and (run is not None or "-" in files):
        raise BadUsage("--shell does not go with --run, or with user data on stdin")
    if (machine.initrd or machine.append) and not machine.kernel:
        raise BadUsage("--initrd and --append go with --kernel")
    data = payload.load(files, files_dir).data if files else b""
    # A variant without NoCloud reads the second disc. One with both passes that over.
    discs = [disc.nocloud_seed(seed.contents(data, **flags)), *([disc.plain(data)] if data else ())]

    def report(verdict: Verdict) -> Verdict:
        if run is None:
            output(verdict.text)
        else:  # stdout is the command's.
            for line in verdict.text.split("\n"):
                log.write(line)
        return verdict

    with ExitStack() as stack:
        guest = Guest(stack, machine, discs)
        verdict = report(await_verdict(guest, limit, bool(data), ended=None))
        if reboot and verdict.is_good:
            _await_login(guest, verdict, "--reboot", limit)
            guest.show("rebooting")
            guest.console.verdict = None
            nothing = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            guest.run("systemctl reboot --no-block", False, **nothing)
            verdict = report(await_verdict(guest, limit, False, ended=guest.boot_id))
        if shell:
            _await_login(guest, verdict, "--shell", limit)
            guest.show("this shell is root's; the guest ends with it")
            guest.run(_SHELL, tty=os.isatty(0))
        elif run is not None and verdict.is_good:
            _await_login(guest, verdict, "--run", limit)
            return guest.run(run)
        elif run is not None:
            log.info("--run is left out, since the boot has failed")
        return 0 if verdict.is_good else 1


def _await_login(guest: Guest, verdict: Verdict, flag: str, limit: float) -> None:
    if verdict.no_login:
        raise Failure(f"{flag} is not possible, since {verdict.no_login}")
    guest.wait_for_login(time.monotonic() + limit)
