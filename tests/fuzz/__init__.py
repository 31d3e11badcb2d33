"""Fuzzing the parsers: `make fuzz`. Anything but a result or a Failure is a bug."""
