"""Bringing the shared files on disk and in the datastore into step."""
