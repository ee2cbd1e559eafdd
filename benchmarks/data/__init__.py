"""The clips that are measured on, real and generated."""
