"""Ignition configs, specs 2.0 to 2.4 and 3.0 to 3.6, as `settings.provision`."""
