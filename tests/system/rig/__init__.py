"""Real components for the system tests: the RPMs, dnf and a QEMU guest."""
