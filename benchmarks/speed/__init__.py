"""Each interface beside the usual way."""
