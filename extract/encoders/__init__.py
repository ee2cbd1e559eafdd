"""Patch tokens and pooled vectors."""
