"""Names such as `Test 3`, which pass to another test when a row is inserted."""

import re

GENERATED_NAME = r"Row #\d+|Imported OpenAI eval item \d+"
"""What Promptfoo calls a test that has no description. Runs stored by 0.1.0 have such names."""

_COUNTED_NAME = (
    rf"(?i){GENERATED_NAME}|(?:(?:row|line|test|case|sample|example|item|question|no)[\W_]*)*#?\d+"
)


def is_position(name: str) -> bool:
    """Whether a name says no more than `Test 3` does."""
    return re.fullmatch(_COUNTED_NAME, name) is not None
