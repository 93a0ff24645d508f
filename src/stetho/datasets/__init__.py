"""Labelled recordings: one reader for each public set, and the simulator."""
