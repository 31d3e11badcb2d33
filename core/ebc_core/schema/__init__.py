"""Turning a table of settings into typed, valid values."""
