"""Runs a grid of settings from one cache."""

from tats.study.grid import Cell, sweep

__all__ = ["Cell", "sweep"]
