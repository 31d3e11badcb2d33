"""The watcher of the address, the clock and expiry."""
