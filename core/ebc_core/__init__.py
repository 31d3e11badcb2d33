"""Code that the commands share. Private: the interface is the commands and their files."""

__version__ = "0.3.0"
