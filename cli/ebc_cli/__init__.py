"""The operator's commands: `early-boot-config check`, `plan`, `status`, `seal` and the rest."""
