"""`early-boot-config try`: a first boot of a throw-away copy of an image, in QEMU."""
