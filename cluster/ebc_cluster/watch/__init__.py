"""The watcher of the address, the clock and expiry."""

from ebc_core.runtime import state

# The watcher's reconcile leaves this before it writes, since it may not live to give its report.
FILES_CHANGED = f"{state.CLUSTER_DIRECTORY}/files-changed"
