"""Keeping the settings that are in force, so that a machine can go back to them if new ones fail.

Their files get a second name, and no copy. So going back works on a full disk too.
"""

import os
from contextlib import suppress

from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.settings.tree import Table

_PHASES = [name for name in state.REPORTS if name != "gather"]
_KEPT = (
    state.INSTANCE_DATA,
    *(state.SETTINGS, state.DELIVERY, state.PLATFORM_ENV, state.SUMMARY_DUE, state.INSTANCE),
    *(state.REPORTS[name] for name in _PHASES),
    *(f"{state.DUE}/{name}" for name in _PHASES),
    state.APPLIED,  # Last, since it says that all the others are in place.
)
FILES_BEGUN = f"{state.IN_FORCE}/files-begun"  # The new settings have changed an account or a file.
UNDO = f"{state.IN_FORCE}/undo.json"  # The network and login files, as they were before that.


def name_of(stored_file: str) -> str:
    return f"{state.IN_FORCE}/{os.path.basename(stored_file)}"


def is_being_replaced() -> bool:
    """Tell whether the machine was in order, and has new settings that are not applied yet."""
    return not state.exists(state.APPLIED) and state.exists(name_of(state.SETTINGS))


def has_settings() -> bool:
    """Tell whether any settings have been applied in whole, so that there is something to lose."""
    return state.exists(state.APPLIED) or is_being_replaced()


def kept_settings() -> Table:
    return state.read_json(name_of(state.SETTINGS)) or {}


def keep() -> None:
    """Keep the present settings, if they have been applied. A gather is about to replace them."""
    if state.exists(state.APPLIED):
        forget()
        for name in filter(state.exists, _KEPT):
            _link(name, name_of(name))
    state.remove(state.ROLLED_BACK)


def keep_the_instance() -> None:
    """Keep the record of cloud-init's instance, before an edit replaces it at the first boot."""
    if not has_settings():
        _link(state.INSTANCE, name_of(state.INSTANCE))


def has_only_the_instance() -> bool:
    """Tell whether such an edit has begun, and no settings have been applied since."""
    return state.exists(name_of(state.INSTANCE)) and not has_settings()


def go_back_to_the_instance() -> None:
    if has_only_the_instance():
        _link(name_of(state.INSTANCE), state.INSTANCE)


def go_back() -> None:
    """Make the kept settings the delivered ones again."""
    for name in _KEPT:
        if state.exists(name_of(name)):
            _link(name_of(name), name)
        elif name != state.INSTANCE:
            state.remove(name)
    with suppress(OSError):  # Without the marker, the next boot tries the new user data again.
        if not state.exists(state.NO_SOURCE):
            state.mark(state.GATHERED)
    forget()


def forget() -> None:
    for name in (name_of(state.SETTINGS), *state.files_in(state.IN_FORCE)):
        state.remove(name)


def _link(old: str, new: str) -> None:
    folder, name = os.path.split(target := node.path(new, follow=False))
    temporary = os.path.join(folder, files.temporary_name(name))
    files.make_directory(folder, 0o700)
    with suppress(FileNotFoundError):
        os.unlink(temporary)
    os.link(node.path(old), temporary)
    os.replace(temporary, target)
    with suppress(FileNotFoundError):  # A rename does nothing if both names are of one file.
        os.unlink(temporary)
    files.sync_directory(folder)
