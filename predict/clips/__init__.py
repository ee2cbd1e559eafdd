"""Whole clips against the examples."""
