"""Actors' boxes through time, and the tubes that they make."""
