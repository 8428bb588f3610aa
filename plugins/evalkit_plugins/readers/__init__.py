"""One package or module for each format."""
