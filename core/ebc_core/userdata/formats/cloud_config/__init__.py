"""`#cloud-config`, translated into settings. `keys` lists what each key becomes."""
