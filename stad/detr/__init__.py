"""DETR, and its cached queries."""
