"""Evaluating recipes and finished models, and running studies."""
