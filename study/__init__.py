"""Runs a grid of settings from one cache."""

from tats.study.grid import sweep
from tats.study.reproduction import Reproduction, reproduce
from tats.study.tables import Cell

__all__ = ["Cell", "Reproduction", "reproduce", "sweep"]
