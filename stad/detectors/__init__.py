"""The trained detectors, and the one from a few examples."""
