"""Certificates and keys: reading, making and judging them."""
