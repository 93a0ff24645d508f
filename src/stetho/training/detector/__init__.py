"""Fitting the frame-level detector."""
