"""ebc-cluster: shared CAs, fresh leaves, and a node that heals itself."""
