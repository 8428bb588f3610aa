"""The `gate` command, which joins a `comparison`, its re-runs and its `report`."""
