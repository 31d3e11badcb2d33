"""One small module per source of user data. Private: the interface is the executables."""
