"""Figures and names, as the gate's sentences and tables give them."""

from collections.abc import Callable, Sequence

from evalkit import brief
from evalkit_plugins.analysis.comparison.records import Delta
from evalkit_plugins.rendering import display

_SHOWN: dict[str, Callable[[float], str]] = {
    "passed": display.percent,
    "cost": display.dollars,
    "latency": display.duration,
}


def shown(delta: Delta, value: float) -> str:
    return _SHOWN.get(delta.kind, display.number)(value)


def from_to(delta: Delta) -> str:
    return f"from {shown(delta, delta.before)} to {shown(delta, delta.after)}"


def signed(delta: Delta, value: float) -> str:
    text = f"{abs(value) * 100:.1f} pt" if delta.kind == "passed" else shown(delta, abs(value))
    is_shown_as_zero = not any(digit in text for digit in "123456789")
    return text if is_shown_as_zero else f"{'-' if value < 0 else '+'}{text}"


def listed(names: Sequence[str], most: int = 5, width: int = 60) -> str:
    """Such as "a, b and 3 more"."""
    *others, last = [brief(name, width) for name in names[:most]]
    if len(names) > most:
        others, last = [*others, last], f"{len(names) - most:,} more"
    return f"{', '.join(others)} and {last}" if others else last
