"""The state folder or device: all that a wipe may erase."""
