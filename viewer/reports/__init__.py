"""Reports of an evaluation: pages with no script."""
