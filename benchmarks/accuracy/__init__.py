"""How often each part is right."""
