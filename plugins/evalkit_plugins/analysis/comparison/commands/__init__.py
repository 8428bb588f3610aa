"""The `compare`, `gate`, `baseline` and `accept` commands."""
