"""Synthetic sounds whose truth is known. They serve the demo, the tests and augmentation."""
