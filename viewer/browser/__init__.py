"""The trajectory browser, served or as one file, and pictures of a clip."""
