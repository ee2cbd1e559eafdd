"""What every page shares: the server, the assembly of a page, the look, and the controls of a player."""
