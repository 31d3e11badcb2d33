"""Enabling and disabling systemd units in a planned tree."""
