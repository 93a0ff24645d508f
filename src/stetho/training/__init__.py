"""Fitting a recipe. Needs the `train` extra."""
