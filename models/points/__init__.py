"""From a clip's tracks to tensors: which points count, their tokens and their motion."""
