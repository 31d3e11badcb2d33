"""Turning entries for files, directories and links into a planned tree."""
