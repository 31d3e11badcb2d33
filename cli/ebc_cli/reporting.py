"""`report`: sending the status to provision.report.url."""

import os
import random
import time
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ebc_cli import status, waiting
from ebc_cli.masking import HIDDEN
from ebc_core import state
from ebc_core.net import resource
from ebc_core.net.client import Client
from ebc_core.net.refusals import Refused
from ebc_core.runtime import log, node, report, systemd
from ebc_core.runtime.deadline import Deadline, at_most
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.sections import report as section
from ebc_core.settings.tree import Table
from ebc_core.state import reporting
from ebc_core.state.delivered import read_delivery
from ebc_core.state.progress import progress
from ebc_core.state.reports import Report

_SECONDS_FOR_AN_ATTEMPT, _LONGEST_PAUSE = 20, 300
_SECONDS_WITHOUT_SYSTEMD = 10  # The command that had the outcome waits for this.
_SECONDS_AT_SHUTDOWN = 3


def send() -> None:
    """Send the outcome of the boot once it has one, and any newer one that comes meanwhile."""
    if not os.access(node.path(state.DIRECTORY), os.R_OK) and state.exists(state.DIRECTORY):
        raise Failure("only root can read where the report goes; run this as root")
    try:
        while True:
            if systemd.is_running():
                with suppress(Failure):  # The report tells of a damaged file.
                    waiting.wait(None)
            if _send_until(Deadline()):
                return
    except KeyboardInterrupt:
        if not systemd.is_shutting_down():
            raise
        _send_at_shutdown()


def send_in_place_of_the_unit() -> None:
    """Send a report that is due, where there is no systemd to do so. A failure is only logged."""
    if state.exists(state.REPORT_DUE) and not systemd.is_running():
        try:
            _send_until(Deadline(min(_SECONDS_WITHOUT_SYSTEMD, node.timeout())))
        except (Failure, OSError) as error:
            log.warn(describe_error(error))


def _send_at_shutdown() -> None:
    """Make one attempt, since user data may power the machine off for good as its last step."""
    patience = Deadline(_SECONDS_AT_SHUTDOWN)
    while progress().is_locked() and patience.remaining():
        time.sleep(0.1)
    if state.exists(state.REPORT_DUE) and progress().verdict() != "running":
        _send_until(Deadline(_SECONDS_AT_SHUTDOWN))


def _send_until(deadline: Deadline) -> bool:
    """Send the present status to each recipient. Return False if it is outdated by then."""
    mark, left, body, pause = _mark(), _recipients(), _document().encode(), 0.5
    if not left:
        state.remove(state.REPORT_DUE)
        log.info("there is nobody to report to: settings.provision.report.url is not set")
        return True
    errors: dict[str, Failure] = {}
    while left:
        for url in list(left):
            try:
                _post(left[url], body, deadline)
            except Failure as failure:
                errors[url] = Failure(f"the report has not reached {_host(url)}: {failure}")
                log.info(str(errors[url]))
                if not isinstance(failure, Refused):
                    continue
            else:
                log.info(f"the report has reached {_host(url)}")
                errors.pop(url, None)
            del left[url]
        # With jitter, so that a fleet does not come back all at once.
        rest, pause = Deadline(pause * random.uniform(0.5, 1)), min(2 * pause, _LONGEST_PAUSE)
        while left and rest.remaining() and deadline.remaining() and _mark() == mark:
            time.sleep(deadline.cap(min(1, rest.remaining())))
        if _mark() != mark:
            return _mark() is None
        if not deadline.remaining():
            break
    if errors:
        raise Failure("; ".join([*map(str, errors.values()), "the next boot tries again"]))
    state.remove(state.REPORT_DUE)
    return True


def _post(recipient: Table, body: bytes, deadline: Deadline) -> None:
    given, fetch = section.parse(recipient)
    headers = {"Content-Type": "application/json", **given.headers}
    with at_most(deadline.cap(_SECONDS_FOR_AN_ATTEMPT)):
        Client(fetch.for_download()).post(given.url, headers, body, Deadline())


def _recipients() -> dict[str, Table]:
    """Return each recipient by its URL. After a failure, the settings in force have one too."""
    found = [reporting.saved().recipient]
    with suppress(Failure):
        found.insert(0, section.recipient_in(read_delivery().tables()))
    return {each["report"]["url"]: each for each in found if each}


def _mark() -> tuple[int, int] | None:
    """Return what tells this marker from the one that a newer outcome leaves."""
    with suppress(FileNotFoundError):
        found = os.stat(node.path(state.REPORT_DUE))
        return found.st_ino, found.st_mtime_ns
    return None


def _host(url: str) -> str:
    """Return the host of a URL. The path of a webhook is often its password."""
    return resource.split(url).netloc.rpartition("@")[2]


def _document() -> str:
    """Return `status --format json` without any text that the settings or a program gave."""
    try:
        found = status.collect()
    except (Failure, OSError):
        found = status.unreadable()
    phases = {name: _without_texts(run) for name, run in found.phases.items()}
    hidden = replace(
        found,
        warnings=[each | {"message": HIDDEN} for each in found.warnings],
        gather=found.gather and _without_texts(found.gather),
        apply=found.apply and _without_texts(found.apply),
        phases=phases,
        # An indented line quotes an error.
        problems=[x for each in found.problems for x in each.split("\n") if x[:1] != " "],
        leftovers=[{"kind": each["kind"]} for each in found.leftovers],
        report_due=False,
    )
    return report.as_json(msgspec.to_builtins(hidden))


def _without_texts(run: Report) -> Report:
    providers = [
        replace(each, desc=each.desc and HIDDEN, error=each.error and HIDDEN)
        for each in run.providers or ()
    ]
    return Report(
        run.outcome,
        run.started,
        run.seconds,
        run.error and HIDDEN,
        providers or None,
        [replace(each, name=HIDDEN, error=each.error and HIDDEN) for each in run.steps],
        warnings=[HIDDEN] * len(run.warnings),
    )
