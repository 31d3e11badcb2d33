"""The watcher of the address, the clock and expiry."""


# The watcher's reconcile creates this before it writes, since it may be killed before it reports.
