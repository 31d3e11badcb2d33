"""Users and groups, which the distribution's shadow tools make."""
