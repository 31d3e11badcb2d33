"""What user data means: SettingsJson, decoding, merging and validation."""
