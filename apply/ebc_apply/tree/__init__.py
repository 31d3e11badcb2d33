"""The node's file tree: planning changes to it, checking them, and carrying them out."""
