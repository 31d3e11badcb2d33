"""For each platform with a format of its own for the network: its translation to version 1."""
