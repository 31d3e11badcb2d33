"""What a later boot does for the same instance. With nothing to do, it loads little."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ebc_apply.disks import duties as disks
from ebc_core import state
from ebc_core.runtime import log, udev
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.state import in_force, instance

if TYPE_CHECKING:
    from ebc_apply.job import Action


def before_asking() -> None:
    """Give the machine a network if its links have changed, so that a service can be asked."""
    with _going_on() as show:
        udev.settle()
        known = instance.known() or instance.Instance({})
        if known.links != instance.links() and state.exists(state.APPLIED):
            from ebc_apply.network import duty

            if known.has_new_link() or duty.is_stranded():
                show(duty.refit())


def after_asking(is_later: bool) -> None:
    """Apply what the platform has said of new links and, at a later boot, look after the disks."""
    if state.exists(state.LINKS_DUE):
        from ebc_apply.network import duty

        with _going_on() as show:
            if state.exists(state.APPLIED):
                show(duty.refit())
            state.remove(state.LINKS_DUE)
    if is_later and state.exists(state.APPLIED):
        with _going_on() as show:
            in_force.forget()  # A power cut may have left the earlier settings, with their secrets.
            show(disks.perform())


@contextmanager
def _going_on() -> Iterator[Callable[[list["Action"]], None]]:
    """Turn a failure of the block into a warning, so that logins still open.

    Yields a function that shows changes.
    """

    def show(actions: list["Action"]) -> None:
        if actions:
            from ebc_apply.job import show_changes

            show_changes(actions)

    try:
        yield show
    except (Failure, OSError) as error:
        log.warn(describe_error(error))
