"""Wrappings around user data. Each takes bytes, and gives the bytes inside."""
