"""The network phase: `provision.network` as files for the node's manager, put in force."""
