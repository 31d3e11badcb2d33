"""The lock that lets one server at a time restart, and the servers that did not come back."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from msgspec import Struct, structs

from ebc_cluster.sync import lease
from ebc_cluster.sync.records import RESTART, Records
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure


class Roll(Struct):
    holder: str | None = None
    timeout: float = 0
    failed: dict[str, str] = {}  # The reason, by server. No other restarts while there is one.

    def stuck_reason(self) -> str | None:
        for name, reason in self.failed.items():
            return (
                f"the rolling restart has stopped, because {name} did not come back ({reason}); "
                f"repair it and run `ebc-cluster restart` there, or run `ebc-cluster remove {name}`"
            )
        return None


def read(records: Records) -> Roll:
    return records.value(RESTART, Roll).read(records.seconds) or Roll()


class RestartLock:
    def __init__(self, records: Records, name: str) -> None:
        self._stored, self._seconds = records.value(RESTART, Roll), records.seconds
        self._name = name
        self.has_failed_before = False

    def take(self, timeout: float, passes_stuck_roll: bool) -> None:
        """Wait for our turn. A holder that has gone silent may be down, so that stops the roll."""
        observer, waiting_for = lease.Observer(), None
        while True:
            asked, roll = time.monotonic(), self._stored.read(self._seconds) or Roll()
            self.has_failed_before = self._name in roll.failed
            if (reason := roll.stuck_reason()) and not (
                passes_stuck_roll or self.has_failed_before
            ):
                raise Failure(reason)
            has_lapsed = observer.has_lapsed(self._stored.raw, asked, roll.timeout)
            if roll.holder is None or roll.holder == self._name:
                if self._stored.swap(Roll(self._name, timeout, roll.failed), self._seconds):
                    return
            elif has_lapsed:
                failed = roll.failed | {roll.holder: "it went silent while it held the lock"}
                self._stored.swap(Roll(failed=failed), self._seconds)
            elif roll.holder != waiting_for:
                log.info(f"waiting for {roll.holder} to restart")
                waiting_for = roll.holder
            time.sleep(min(1.0, timeout / 10, (roll.timeout or timeout) / 10))

    def give_back(self) -> None:
        """Release the lock unused. An earlier failure of this server still stops the roll."""
        self._change(lambda roll: Roll(failed=roll.failed) if roll.holder == self._name else None)

    def renewing(self, timeout: float) -> AbstractContextManager[None]:
        def renew() -> None:
            self._change(lambda roll: roll if roll.holder == self._name else None)

        return lease.renewing("the restart lock", timeout, renew)

    def release(self, failure: str | None = None) -> None:
        """Release the lock.

        With a failure, the roll stops until this server has restarted well, or is removed.
        """

        def change(roll: Roll) -> Roll | None:
            failed = {name: text for name, text in roll.failed.items() if name != self._name}
            new = structs.replace(
                roll,
                holder=None if roll.holder == self._name else roll.holder,
                failed=failed | ({self._name: failure} if failure else {}),
            )
            return None if new == roll else new

        self._change(change)

    def _change(self, change: Callable[[Roll], Roll | None]) -> None:
        self._stored.update(lambda roll: change(roll or Roll()), self._seconds)
