"""Features of lung sounds, as plain functions over NumPy arrays."""

from stetho.features.mel import mel_filters, mel_power

__all__ = ["mel_filters", "mel_power"]
