"""Dates and times, in the ways that spreadsheets and people write them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from evalkit import as_time

_DATES = (
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y",
    "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y",
)  # fmt: skip
_DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y")
_WAYS = _DATES, _DAY_FIRST, _MONTH_FIRST
_CLOCKS = ("", "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_PARTS = re.compile(
    r"(?!\d\.\d+\.\d\d$)(.{5,20}?\d\d?),?(?: (\d+:[\d:.]+(?: [AP]M)?))?(?: UTC| GMT)?", re.I
)
"""A date and a clock, unless it is a version such as 1.2.10."""
_SINCE_1970 = re.compile(r"1\d{9}(\d{3})?(\.\d+)?")
_SERIAL_DAY = re.compile(r"[45]\d{4}(\.\d+)?")
"""A spreadsheet's day number, from 2009 on."""
_SERIAL_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)


def time_of(value: Any, formats: tuple[str, ...] = _DATES) -> datetime | None:
    """A time, but None for 2/3/2025, and for 15/3/2025 lest only some runs of a series get one."""
    if (found := serial_day(value) or as_time(value)) or type(value) is not str:
        return found
    return _parsed(" ".join(value.split()), formats)


def serial_day(value: Any) -> datetime | None:
    """The time that a spreadsheet means by a number, unless that is in the future."""
    if type(value) not in (str, int, float) or not _SERIAL_DAY.fullmatch(str(value)):
        return None
    time = _SERIAL_DAY_ZERO + timedelta(seconds=round(float(value) * 86400))
    return time if time < datetime.now(UTC) + timedelta(days=1) else None


def any_time_of(value: Any) -> datetime | None:
    """As `time_of`, but also for dates in which the day or the month may come first."""
    return next(filter(None, (time_of(value, formats) for formats in _WAYS)), None)


def possible_times(cells: Sequence[Any]) -> list[list[datetime]]:
    """The times in these cells, in each way of reading dates that finds the most."""
    found = [[time for cell in cells if (time := time_of(cell, formats))] for formats in _WAYS]
    return [times for times in found if len(times) == max(map(len, found)) > 0]


@lru_cache(maxsize=4096)
def _parsed(text: str, formats: tuple[str, ...]) -> datetime | None:
    if _SINCE_1970.fullmatch(text):
        return as_time(float(text))
    if not (parts := _PARTS.fullmatch(text)):
        return None
    dates = _readings(parts[1], formats)
    both = ((date, clock) for date in dates for clock in _readings(parts[2] or "", _CLOCKS))
    return next((datetime.combine(date, clock.timetz()) for date, clock in both), None)


def _readings(text: str, formats: Iterable[str]) -> Iterator[datetime]:
    for format in formats:
        with suppress(ValueError):
            yield datetime.strptime(text, format).replace(tzinfo=UTC)
