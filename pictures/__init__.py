"""Frames, drawings on them, and picture and video files. Imports no torch."""
