"""early-boot-config: discover, run, merge, deliver. Private: the interface is the command."""
