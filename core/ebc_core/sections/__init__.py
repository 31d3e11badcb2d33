"""One module for each setting, or family of settings, under `provision`."""
