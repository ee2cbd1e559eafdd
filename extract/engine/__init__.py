"""Runs stages over videos: isolated readers, batches on the device, and commits."""
