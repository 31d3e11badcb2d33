"""The commands phase: packages, deferred files, commands, and a final reboot."""
