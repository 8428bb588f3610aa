"""The top of a baseline's scale. A run that is mostly well over it was graded on another."""

from math import inf
from typing import NamedTuple, Self

import numpy as np

from evalkit_plugins.analysis.comparison.arrays import Floats

_LIMITS = {1: 2, 5: 5.5, 10: 10.5}
"""For each usual top, the value past which a rise is no longer believed."""
_WILD = 4


class Ceiling(NamedTuple):
    top: float = inf
    limit: float = inf

    @classmethod
    def of(cls, values: Floats) -> Self:
        """The least of the usual tops that holds the values."""
        low, high = np.round([values.min(), values.max()], 9)
        fitting = (cls(top, limit) for top, limit in _LIMITS.items() if 0 < high <= top)
        return next(fitting, cls()) if low >= 0 else cls()

    def is_outgrown(self, values: Floats) -> bool:
        return bool(2 * (values > self.limit).sum() > len(values))

    def hides_a_fall(self, before: Floats, after: Floats) -> bool:
        """Whether most values fell, but one is wild, as when a year is parsed as a rating."""
        return bool(after.max() > _WILD * self.top and 2 * (after < before).sum() > len(after))
