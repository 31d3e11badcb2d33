"""The lock under which commands take turns at changing the node."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from ebc_core.runtime import etc_cloud, files, node
from ebc_core.runtime.errors import Failure
from ebc_core.state import activity
from ebc_core.state.store import exists, mark, move_unsaved_back
from ebc_core.state.table import (
    APPLY_RUNTIME,
    ASKED,
    CLOUD_INIT_INSTANCE,
    DIRECTORY,
    INSTANCE_DATA,
    PUBLIC,
    REPORT_DUE,
    REPORT_TO,
    REPORTS,
    SAFE_MODE,
)

# By process, since a forked child has no turn: the descriptor that holds the lock.
_turns: dict[int, int] = {}


@contextmanager
def turn() -> Iterator[None]:
    """Wait until no other command is changing the node, and keep them all out.

    The caller may have its turn already.
    """
    if is_new := os.getpid() not in _turns:
        _turns[os.getpid()] = _take_lock()
        with suppress(Failure, OSError):
            move_unsaved_back()
    try:
        with _in_public() if is_new else nullcontext():
            yield
    finally:
        if is_new and os.getpid() in _turns:
            os.close(_turns.pop(os.getpid()))
            _have_the_report_sent()


def note_an_outcome() -> None:
    """Make a report due, if anyone gets one. By the marker's time, its sender sees a newer one."""
    if exists(REPORT_TO):
        with suppress(OSError):
            os.utime(node.path(REPORT_DUE)) if exists(REPORT_DUE) else mark(REPORT_DUE)


def report_an_outcome() -> None:
    """Have an outcome reported that belongs to no step of a boot."""
    note_an_outcome()
    _have_the_report_sent()


def _have_the_report_sent() -> None:
    """Start the report's unit. Before logins open, it is queued already, and nothing may wait."""
    if exists(REPORT_DUE) and (exists(ASKED) or not exists(APPLY_RUNTIME)):
        from ebc_core.runtime import systemd  # Most machines send no report.

        with suppress(Failure):  # As during a shutdown. The next boot sends it.
            if systemd.is_running():
                systemd.run("start", "--no-block", systemd.REPORT)


@contextmanager
def _in_public() -> Iterator[None]:
    """Let every user see that the node is being changed and, afterwards, with what outcome."""
    with activity.shown():
        try:
            yield
        finally:
            publish()


def publish() -> None:
    """Bring up to date what `status` shows without root, and cloud-init's files."""
    if exists(REPORTS["gather"]) or exists(PUBLIC) or exists(SAFE_MODE):
        from ebc_core.state import public  # It is built on this module.

        public.publish()
    publish_for_cloud_init()


def publish_for_cloud_init(has_ended: bool = False) -> None:
    """Write cloud-init's files from the public record. An idle boot needs only this."""
    if exists(INSTANCE_DATA) or exists(CLOUD_INIT_INSTANCE) or etc_cloud.is_ours():
        from ebc_core.state import cloud_init_view  # Only an image with -cloud pays for it.

        cloud_init_view.publish(has_ended)


def _take_lock() -> int:
    try:
        return files.take_lock(node.path(DIRECTORY))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EROFS):
            raise
        return files.take_lock(node.root())  # The folder cannot be made, and safe mode must run.


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Let other commands in for a while, since a user's command may call one of ours."""
    if (held := _turns.pop(os.getpid(), None)) is not None:
        os.close(held)
    try:
        yield
    finally:
        if held is not None:
            _turns[os.getpid()] = _take_lock()
