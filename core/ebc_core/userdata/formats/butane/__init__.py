"""Butane configs, of the variants fcos and flatcar, as the Ignition configs that they stand for."""
