"""From a file to checked, located rows."""
