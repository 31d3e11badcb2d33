"""Scratch nodes, loopback servers and stand-in tools, for the tests and benchmarks."""
