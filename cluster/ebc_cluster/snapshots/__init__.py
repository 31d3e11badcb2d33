"""Snapshots of Kubernetes's etcd: their file, and a member's data on this server's disk."""
