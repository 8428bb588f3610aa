"""The top of a baseline's scale. A run that goes well over it was graded on another."""

from math import inf
from typing import Any, NamedTuple, Self

import numpy as np

from evalkit_plugins.analysis.comparison.arrays import Floats

_USUAL_TOPS = 1, 5, 10
_FEWEST_OVER, _SHARE_OVER = 3, 0.05
"""Fewer cells may be the tail of something that has no top."""


class Ceiling(NamedTuple):
    top: float = inf
    is_firm: bool = False
    """Whether the values are all whole ratings from 1 to the top, which have no tail."""

    @classmethod
    def of(cls, values: Floats) -> Self:
        """The least of the usual tops that holds all but one in a hundred of the values."""
        ordered = np.sort(values).round(9)
        highest = ordered[-1 - len(ordered) // 100]
        for top in _USUAL_TOPS:
            if ordered[0] >= 0 and 0 < highest <= top:
                return cls(top, top > 1 and bool(np.isin(ordered, range(1, top + 1)).all()))
        return cls()

    def is_below(self, values: Any) -> Any:
        """By a whole point, unless it is firm."""
        values = np.round(values, 9)
        return values > self.top if self.is_firm else values >= self.top + 1

    def is_outgrown(self, values: Floats) -> bool:
        fewest = max(min(_FEWEST_OVER, len(values) / 2), len(values) * _SHARE_OVER)
        return bool(self.is_below(values).sum() >= (1 if self.is_firm else fewest))
