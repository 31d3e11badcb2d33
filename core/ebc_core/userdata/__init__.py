"""Turning user data into settings. `kinds` lists the envelopes and formats that it may be in."""
