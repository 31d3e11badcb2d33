"""ebc-apply: settings become a working node."""
