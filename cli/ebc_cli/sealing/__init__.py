"""`seal`: making a disk fit to be an image."""
