"""Files in the image."""

from ebc_providers.framework.results import Found, from_file


def defaults() -> Found | None:
    """Read the image's default settings from /local/user-data-defaults.toml."""
    return from_file("/local/user-data-defaults.toml")


def user_data() -> Found | None:
    """Read user data from /var/lib/bottlerocket/user-data.toml."""
    return from_file("/var/lib/bottlerocket/user-data.toml")


def overrides() -> Found | None:
    """Read the settings that beat all others from /local/user-data-overrides.toml."""
    return from_file("/local/user-data-overrides.toml")
