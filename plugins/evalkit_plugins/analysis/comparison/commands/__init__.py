"""The `compare`, `baseline` and `accept` commands, and the options that `gate` shares."""
