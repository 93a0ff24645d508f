"""Recipes, their stages, the Predictor that runs them, and the saved-model format."""
