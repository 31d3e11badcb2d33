"""What this node knows by itself: its settings, address, token and bootstrap phase."""
