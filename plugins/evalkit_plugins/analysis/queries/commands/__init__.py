"""The `sql` and `export` commands."""
