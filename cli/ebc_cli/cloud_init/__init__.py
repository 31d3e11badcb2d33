"""`ebc-cloud-init`: the command line of cloud-init, answered from our own state."""
