"""A recording of any length, measured four times a second."""
