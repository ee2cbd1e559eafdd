"""From a store to batches: class splits, episodes and loading."""
