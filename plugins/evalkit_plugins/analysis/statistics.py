"""Intervals, all at 95%, and the distributions behind them."""

from functools import lru_cache
from math import atan, cos, erfc, log1p, pi, sin, sqrt

Z = 1.959963984540054

_MOST_EXACT_FREEDOM = 1000
_FEWEST_IN_A_SURGE = 3


def wilson(rate: float, count: int) -> tuple[float, float]:
    """Wilson's score interval for a share of `count` cases."""
    shift = Z * Z / count
    centre = (rate + shift / 2) / (1 + shift)
    reach = Z * sqrt(rate * (1 - rate) / count + shift / (4 * count)) / (1 + shift)
    return (0.0 if rate == 0 else centre - reach), (1.0 if rate == 1 else centre + reach)


def mean_interval(mean: float, deviation: float, count: int) -> tuple[float, float]:
    """Student's interval for the mean of at least two values."""
    reach = student_quantile(0.025, count - 1) * deviation / sqrt(count)
    return mean - reach, mean + reach


def bonett_price(total: float, squares: float, count: int) -> tuple[float, float]:
    """The interval of a change in pass rate, from the sums of the cases' changes and squares.

    It adds one case that broke and one that was fixed, so it holds when few cases flip.
    """
    cases = count + 2
    centre = total / cases
    reach = Z * sqrt(((squares + 2) / cases - centre**2) / cases)
    return max(centre - reach, -1.0), min(centre + reach, 1.0)


def student_tail(t: float, freedom: int) -> float:
    """The share of Student's distribution above `t`."""
    if t < 0:
        return 1 - student_tail(-t, freedom)
    if freedom > _MOST_EXACT_FREEDOM:
        z = sqrt((freedom - 0.5) * log1p(t * t / freedom))
        return erfc(z / sqrt(2)) / 2
    angle, is_odd = atan(t / sqrt(freedom)), freedom % 2
    series, term, ratio = 0.0, cos(angle) if is_odd else 1.0, cos(angle) ** 2
    for power in range(is_odd, freedom - 1, 2):
        series += term
        term *= ratio * (power + 1) / (power + 2)
    within = 2 / pi * (angle + sin(angle) * series) if is_odd else sin(angle) * series
    return max(0.0, (1 - within) / 2)


@lru_cache(maxsize=1024)
def student_quantile(tail: float, freedom: int) -> float:
    """The value that has the share `tail`, at most a half, of Student's distribution above it."""
    low, high = 0.0, 1 / tail
    while high - low > 1e-9 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if student_tail(middle, freedom) > tail else (low, middle)
    return high


def round_significant(value: float) -> float:
    """Round to 12 significant digits. The rest depend on the order in which rows were summed."""
    return float(f"{value:.12g}")


def rounded(value: float | None) -> float | None:
    """`round_significant` for a value that may be unknown, as None or as NaN."""
    return None if value is None or value != value else round_significant(value)


def is_surge(count: float, total: float, usual_rate: float) -> bool:
    """Whether `count` trials of `total` are both many more than usual, and more than by chance."""
    expected = usual_rate * total
    limit = total * min(max(2 * usual_rate, usual_rate + 0.1), usual_rate + 0.2)
    return count >= _FEWEST_IN_A_SURGE and count > max(limit, expected + 2.5 * sqrt(expected))
