"""Settings, whatever format they came in: merging, the schema, validation and SettingsJson."""
