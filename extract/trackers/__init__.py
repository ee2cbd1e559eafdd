"""Point tracks and dense flow."""
