"""Descriptions of a network in other formats, translated into `provision.network`."""
