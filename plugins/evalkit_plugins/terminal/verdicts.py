"""How a command ends for each verdict."""

EXIT_CODES = {"pass": 0, "fail": 3, "cannot-judge": 4}
COLOURS = {"pass": "green", "fail": "red", "cannot-judge": "yellow"}
