"""Boxes from and for other programs."""
