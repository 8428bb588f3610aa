"""The top of a baseline's scale. A run that goes well over it was graded on another."""

from math import inf
from typing import Any, NamedTuple, Self

import numpy as np

from evalkit_plugins.analysis.comparison.arrays import Floats

_USUAL_TOPS = 1, 5, 10
_FEWEST_OVER = 3
"""Fewer cells may be the tail of something that has no top."""


class Ceiling(NamedTuple):
    top: float = inf

    @classmethod
    def of(cls, values: Floats) -> Self:
        """The least of the usual tops that holds all but one in a hundred of the values."""
        ordered = np.sort(values).round(9)
        highest = ordered[-1 - len(ordered) // 100]
        tops = (top for top in _USUAL_TOPS if ordered[0] >= 0 and 0 < highest <= top)
        return cls(next(tops, inf))

    def is_exceeded_by(self, values: Any) -> Any:
        """Whether each value is a whole point or more over the top."""
        return np.round(values, 9) >= self.top + 1

    def is_outgrown(self, before: Floats, now: Floats, share: float) -> bool:
        """Whether that share of some cells has gone over the top since the baseline."""
        newly_over = self.is_exceeded_by(now) & ~self.is_exceeded_by(before)
        return bool(newly_over.sum() >= max(min(_FEWEST_OVER, len(now) / 2), len(now) * share))
