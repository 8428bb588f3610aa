"""SQL over runs, and runs as one flat table."""
