"""Files in the image."""

from ebc_providers import provider


def defaults() -> "provider.Found":
    """Read the image's default settings from /local/user-data-defaults.toml."""
    return provider.from_file("/local/user-data-defaults.toml")


def user_data() -> "provider.Found":
    """Read user data from /var/lib/bottlerocket/user-data.toml."""
    return provider.from_file("/var/lib/bottlerocket/user-data.toml")


def overrides() -> "provider.Found":
    """Read the settings that beat all others from /local/user-data-overrides.toml."""
    return provider.from_file("/local/user-data-overrides.toml")
