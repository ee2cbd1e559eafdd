"""Decoding, and nothing else."""
