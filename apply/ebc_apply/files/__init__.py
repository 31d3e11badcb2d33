"""The files phase: accounts, files, units and host settings."""
