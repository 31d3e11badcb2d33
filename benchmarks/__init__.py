"""Benchmarks. Each public module has run(scratch), which yields Results."""
