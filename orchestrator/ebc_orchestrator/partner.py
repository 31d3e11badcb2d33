"""The gather's partner: the process outside the sandbox that leads a boot or a `rerun`.

The partner has the turn at the state, mounts the discs, and tells the gather to begin. The gather
answers with the network that local sources describe, and closes the socket when it has ended.
"""

import json
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from ebc_core import state
from ebc_core.runtime import child, files, log, node, systemd
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.settings.tree import Table
from ebc_orchestrator import discs
from ebc_orchestrator.discover import Choice

# Returns the layers of the first network, once the offline pass has ended.
FirstNetwork = Callable[[], list[Table]]

_SOCKET = "socket"
_SECONDS_BETWEEN_CHECKS = 3.0
# A site's unit may be ordered between the two. They must not wait for each other for ever.
_SECONDS_FOR_A_QUEUED_PARTNER = 15.0


class Channel:
    """Lines of JSON. Either end goes on by itself if the other has gone."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._lines = connection, connection.makefile("rb")

    def send(self, message: Any) -> None:
        with suppress(OSError):
            self._connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Any:
        """Return the next message, or None once the other end has closed."""
        with suppress(OSError, ValueError):
            return json.loads(self._lines.readline())
        return None


def find() -> Channel | None:
    """Connect the gather's unit to its partner, if one is there or is about to start."""
    folder, started = node.path(state.APPLY_RUNTIME), time.monotonic()
    while True:
        waited, connection = time.monotonic() - started, socket.socket(socket.AF_UNIX)
        try:
            with _address(folder) as address:
                connection.connect(address)
            return Channel(connection)
        except OSError as error:
            connection.close()
            if not isinstance(error, FileNotFoundError):
                return None  # The socket is left from an earlier gather.
        # systemd makes the folder as it starts ebc-apply.service.
        is_starting = os.path.isdir(folder) and waited < node.timeout()
        is_in_time = waited < _SECONDS_FOR_A_QUEUED_PARTNER
        if not (is_starting or (is_in_time and _is_busy(systemd.APPLY))):
            return None
        time.sleep(min(0.5, 0.001 + waited / 8))


@contextmanager
def listening() -> Iterator[socket.socket]:
    """Make the socket. Once it is closed, it tells any later gather that it has no partner."""
    files.make_directory(folder := node.path(state.APPLY_RUNTIME), 0o700)
    with socket.socket(socket.AF_UNIX) as listener:
        with _address(folder) as address:
            with suppress(FileNotFoundError):
                os.unlink(f"{address}.new")
            listener.bind(f"{address}.new")
            listener.listen()
            os.replace(f"{address}.new", address)
        yield listener


@contextmanager
def of_the_unit(listener: socket.socket, offline: bool) -> Iterator[FirstNetwork]:
    """Lead the gather in early-boot-config.service. The block ends when the gather has."""
    start = _mount_discs(Choice(), offline)
    listener.settimeout(_SECONDS_BETWEEN_CHECKS)
    end = time.monotonic() + node.timeout()
    with ExitStack() as stack:
        while True:
            with suppress(TimeoutError):
                connection = stack.enter_context(listener.accept()[0])
                first_network = stack.enter_context(_leading(Channel(connection), start))
                break
            if is_late := time.monotonic() > end:  # It may be ordered after logins.
                log.error(f"{systemd.GATHER} has not started; see `systemctl list-jobs`")
            if is_late or not _is_busy(systemd.GATHER):
                first_network = list
                break
        listener.close()
        yield first_network


@contextmanager
def of_a_child(
    choice: Choice, gather: Callable[[Choice, Channel], None], offline: bool
) -> Iterator[FirstNetwork]:
    """Lead a gather in a fork of this process, for a boot without systemd."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            pid = child.fork(lambda: gather(choice, Channel(theirs)), keep=[theirs.fileno()])
        try:
            with _leading(Channel(ours), _mount_discs(choice, offline)) as first_network:
                yield first_network
        except BaseException:
            os.kill(pid, signal.SIGINT)
            raise
        finally:
            child.wait(pid)


@contextmanager
def _leading(channel: Channel, start: Table) -> Iterator[FirstNetwork]:
    channel.send(start)
    yield lambda: channel.receive() or []
    channel.send("the first network is in force")
    while channel.receive() is not None:
        pass


def _mount_discs(choice: Choice, offline: bool) -> Table:
    """Mount the discs, and return the message that lets the gather begin."""
    problem = None
    with log.collecting_warnings() as warnings:
        try:
            discs.mount_discs(choice, is_boot=offline)
        except (Failure, OSError) as error:
            problem = describe_error(error)
    return {"offline": offline, "error": problem, "warnings": warnings}


@contextmanager
def _address(folder: str) -> Iterator[str]:
    """Give a name for the socket that fits the limit of 108 bytes, under any --root."""
    with files.opened_directory(folder) as descriptor:
        yield f"/proc/self/fd/{descriptor}/{_SOCKET}"


def _is_busy(unit: str) -> bool:
    try:
        return systemd.is_running() and systemd.is_busy(unit)
    except Failure:  # As while systemd reloads.
        return True
