"""Safe mode: a way in after a failed first boot, and taking it back after one that works."""
