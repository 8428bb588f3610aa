"""The `compare`, `gate` and `baseline` commands."""
