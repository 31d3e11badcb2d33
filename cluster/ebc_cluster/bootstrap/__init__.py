"""Init or join, and recovery when that fails."""
