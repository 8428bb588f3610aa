"""The `gate` command. It stands above `comparison` and `report`, since it can write the page."""
