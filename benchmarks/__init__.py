"""Measurements behind the figures in docs/results.md. Speeds are ratios from one run."""
