"""Formats numbers for people. An unknown number is shown as a dash, never as zero."""

from collections.abc import Sequence
from datetime import datetime
from math import isfinite

from evalkit import Run, brief, counted

UNKNOWN = "-"
_HUGE = 1e15
_BARS = "▁▂▃▄▅▆▇█"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    if share not in (0, 1):  # only exactly none or all may read as 0% or 100%
        share = min(max(share, 0.001), 0.999)
    return f"{share:.1%}"


def percent_range(bounds: tuple[float, float] | None) -> str:
    return f"{bounds[0] * 100:.0f}–{bounds[1]:.0%}" if bounds else UNKNOWN


def number(value: float | None) -> str:
    if value is None or not isfinite(value):  # a sum of huge values overflows
        return UNKNOWN
    if abs(value) >= _HUGE:
        return f"{value:.3g}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"


def count(value: int | None) -> str:
    return UNKNOWN if value is None else f"{value:,}"


def cases_and_cells(cases: int, cells: int) -> str:
    """A cell is a case on a system, so cells are named only where the two counts differ."""
    return counted(cases, "case") + (f" in {cells:,} cells" if cells != cases else "")


def dollars(amount: float | None) -> str:
    if amount is None or not isfinite(amount):
        return UNKNOWN
    if abs(amount) >= _HUGE:
        return f"${number(amount)}"
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return UNKNOWN
    if abs(milliseconds) >= _HUGE:
        return f"{number(milliseconds / 1000)} s"
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def sparkline(values: Sequence[float | None]) -> str:
    """A bar for each value, between the least and the greatest."""
    # Halved, since the difference of two huge values would overflow.
    values = [None if value is None or not isfinite(value) else value / 2 for value in values]
    known = [value for value in values if value is not None]
    low = min(known, default=0)
    spread = max(known, default=0) - low

    def bar(value: float) -> str:
        return _BARS[round((value - low) / spread * 7) if spread else 3]

    return "".join(" " if value is None else bar(value) for value in values)


def marked_if_partial(text: str, run: Run) -> str:
    return f"{text} (partial)" if run.partial else text


def known_columns(
    header: Sequence[str], rows: Sequence[Sequence[str]]
) -> tuple[Sequence[str], list[Sequence[str]]]:
    """A table without the columns in which nothing is known."""
    kept = [n for n in range(len(header)) if any(row[n] not in ("", UNKNOWN) for row in rows)]
    return [header[n] for n in kept], [[row[n] for n in kept] for row in rows]


def listed(names: Sequence[str], most: int = 5, width: int = 60) -> str:
    """Such as "a, b and 3 more"."""
    parts = [brief(name, width) for name in names[:most]]
    if len(names) > most:
        parts.append(f"{len(names) - most:,} more")
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last
