"""Waiting for the end of the guest's boot, and telling how it went."""

import json
import re
import shlex
import time
from typing import Any, NamedTuple

from ebc_core import state
from ebc_publish.trial.guest import Guest, NoAnswer

_SLACK = 120  # Seconds that a guest which answers gets for its report, even after the timeout.
_OUTPUT_LINES = 40
_READERS_OF_DISCS = ("-nocloud", "-cd-rom")


class Verdict(NamedTuple):
    is_good: bool
    text: str
    no_login: str | None = None  # Why only the console could be read.


def await_verdict(guest: Guest, limit: float, has_user_data: bool, ended: str | None) -> Verdict:
    """Wait for `limit` seconds at most. `ended` is the id of a boot that does not count."""
    started = time.monotonic()
    end = started + limit

    def wait() -> str:
        left = max(1, round(end - time.monotonic()))
        return f"nice early-boot-config status --wait --timeout {left} --format json || :"

    try:
        guest.wait_for_login(end, other_than=ended)
        status = _parsed(guest.ask(wait, end + _SLACK))
        seconds = time.monotonic() - started
        details = guest.ask(lambda: _details(status), time.monotonic() + _SLACK)
    except NoAnswer as reason:
        if not guest.console.verdict or guest.console.dead_end:
            raise NoAnswer(f"{reason}\n{guest.console.ending()}") from None
        headline = guest.console.verdict
        text = f"verdict: {headline}, after {guest.console.verdict_time - started:.0f} s"
        is_good = headline.startswith(("ok", "degraded"))
        return Verdict(is_good, f"{text}\nThis is the console's word, since {reason}.", str(reason))
    report, logins, commands_log, *journals = (each.strip("\n") for each in details.split("\0"))
    headline, is_good = status["headline"], not status["problems"]
    lines = [report.partition("\n")[2], *_outputs(status, commands_log), *journals]
    if is_good and has_user_data and not _has_read_the_discs(status):
        headline, is_good = "failed: the user data was not read", False
        lines.append(
            "To read it here, the image needs the variant nocloud, qemu, vmware or generic."
        )
    lines += [logins.partition("\n")[2], f"verdict: {headline}, after {seconds:.0f} s"]
    return Verdict(is_good, "\n".join(filter(None, lines)))


def _parsed(answer: str) -> dict[str, Any]:
    try:
        return dict(json.loads(answer))
    except ValueError:
        raise NoAnswer("`early-boot-config status` fails in the guest") from None


def _details(status: dict[str, Any]) -> str:
    """Return a script that prints the status, the logins and the logs, with a NUL between two."""
    commands = [
        "early-boot-config status",
        "ebc-apply --summary | grep -v '^early-boot-config: verdict:'",
        f"tail -c 1000000 {state.COMMANDS_LOG}" if status["problems"] else ":",
    ]
    for unit in re.findall(r"`systemctl status (\S+)`", " ".join(status["problems"])):
        journal = f"journalctl -b -o cat -n {_OUTPUT_LINES} -u {shlex.quote(unit)} | sed 's/^/  /'"
        commands.append(f"echo The journal of {shlex.quote(unit)} ends with:; {journal}")
    return "exec 2>/dev/null; " + "; printf '\\0'; ".join(commands) + "; :"


def _outputs(status: dict[str, Any], commands_log: str) -> list[str]:
    """Return the last lines of each command that has failed or has not ended."""
    cut_off, *rest = re.split(r"--- \d{4}-\d\d-\d\dT[\d:]{8}Z (.*)\n?", commands_log)
    output_of = dict(zip(rest[::2], rest[1::2], strict=True))
    lines = []
    for step in (step for phase in status["phases"].values() for step in phase.get("steps", ())):
        if step["outcome"] in ("failed", "cut off", "started"):
            # One of our own steps, such as the packages, has the program's title in its error.
            title = (step.get("error") or "").partition(": ")[0]
            unnamed = rest[-1] if rest and step["outcome"] == "started" else cut_off
            output = output_of.get(step["name"], output_of.get(title, unnamed))
            if last := output.rstrip().splitlines()[-_OUTPUT_LINES:]:
                lines += [f"The output of {step['name']} ends with:", *(f"  {x}" for x in last)]
    return lines


def _has_read_the_discs(status: dict[str, Any]) -> bool:
    providers = (status["gather"] or {}).get("providers") or ()
    return any(x["outcome"] == "data" and x["name"].endswith(_READERS_OF_DISCS) for x in providers)
