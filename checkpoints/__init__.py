"""Published models: where their files are, and how they read text."""
