"""The disks phase: probe every device, decide the whole plan, and only then act."""
