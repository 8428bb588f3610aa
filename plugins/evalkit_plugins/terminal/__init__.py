"""What the built-in commands share."""
