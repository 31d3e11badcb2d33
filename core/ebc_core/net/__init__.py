"""Talking to servers: HTTP requests, proxies and downloads."""
