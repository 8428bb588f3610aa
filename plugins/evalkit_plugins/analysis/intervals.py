"""95% confidence intervals."""

from math import sqrt

Z = 1.959963984540054


def wilson(rate: float, count: int) -> tuple[float, float]:
    """Wilson's score interval for a share of `count` cases."""
    shift = Z * Z / count
    centre = (rate + shift / 2) / (1 + shift)
    reach = Z * sqrt(rate * (1 - rate) / count + shift / (4 * count)) / (1 + shift)
    return (0.0 if rate == 0 else centre - reach), (1.0 if rate == 1 else centre + reach)
