"""Checks a producer's values against a type, and shortens or counts them for messages."""

import re
from datetime import UTC, datetime
from typing import TypeVar

import msgspec

from evalkit._errors import RowError
from evalkit._secrets.text import mask_text

T = TypeVar("T")

_SHORTEST_KEY = 16


def checked(value: object, schema: type[T], *, parse_text: bool = False) -> T:
    """Build `schema` (an attrs class, a dataclass, a Struct, ...) from decoded JSON.

    Unknown fields are ignored, and a mismatch is a `RowError`. Nothing is coerced, unless
    `parse_text` lets text such as CSV's "0.5" and "false" stand for a number or a boolean.
    """
    # This runs for each row, where msgspec is ten times as fast as cattrs.
    try:
        return msgspec.convert(value, schema, strict=not parse_text)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        path = path.removesuffix("`").lstrip(".")
        steps = re.findall(r"\[(\d+)\]|([^.\[\]]+)", path.partition("[...]")[0])
        cause = cause.replace("Object missing", "missing").replace("Expected", "expected")
        raise RowError(
            f"`{path}`: {cause}" if path else cause,
            field=[int(index) if index else name for index, name in steps],
        ) from None


def as_time(value: object) -> datetime | None:
    """An ISO 8601 text, or seconds or milliseconds since 1970, as a time in UTC."""
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            # As seconds, 1e11 is the year 5138; as milliseconds, it is 1973.
            value = datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None


def brief(text: str, width: int) -> str:
    """`text` on one line of at most `width` characters."""
    line = " ".join(text[: width * 4].split())
    if len(line) > width:
        cut_word = line[line.rfind(" ", 0, width) + 1 :].partition(" ")[0]
        if len(cut_word) >= _SHORTEST_KEY:  # mask first: half an API key is unrecognisable
            line = mask_text(line)
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def counted(number: int, noun: str) -> str:
    """`1 row`, `2,048 rows`."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
