"""`plan`: what a first boot of an image would do."""
