"""The watcher of the address, the clock and expiry."""

from ebc_core import state

# The watcher's reconcile creates this before it writes, since it may be killed before it reports.
FILES_CHANGED = f"{state.CLUSTER_DIRECTORY}/files-changed"
