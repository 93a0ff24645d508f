"""Learning to take heart sound, or other interference, out of lung sound."""
