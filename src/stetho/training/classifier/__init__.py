"""Fitting a classifier of windows."""
