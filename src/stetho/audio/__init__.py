"""Recordings, and the audio and label files that hold them."""
