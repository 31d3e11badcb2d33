"""The built-in providers. Private: the interface is the executables."""
