"""The settings that this suite acts on, as typed records. All others pass through untouched."""
