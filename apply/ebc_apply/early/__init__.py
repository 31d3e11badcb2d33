"""The early phase: commands that come before disks and files."""
