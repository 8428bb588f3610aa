"""The one form that evidence takes: a count, a mean and a variance."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from attrs import field, frozen

from evalkit_plugins.analysis.comparison.arrays import Flags, Floats, Ints, ratio, rows_by
from evalkit_plugins.analysis.comparison.measures import Measure


@frozen(eq=False)
class Moments:
    """Arrays of one shape, which describe groups of trials. An empty group is all zeros."""

    count: Floats
    mean: Floats
    variance: Floats
    """The mean squared deviation, and so 0 for one trial."""

    def __getitem__(self, index: Any) -> "Moments":
        return Moments(self.count[index], self.mean[index], self.variance[index])

    def __mul__(self, factor: float) -> "Moments":
        if factor == 1:
            return self
        return Moments(self.count, self.mean * factor, self.variance * factor**2)

    def spread(self, rows: Ints, size: int) -> "Moments":
        """These groups placed at `rows` of an array of `size` rows, whose other rows are empty."""
        if len(rows) == size:
            return self
        whole = np.zeros((3, size, *self.count.shape[1:]))
        whole[:, rows] = self.count, self.mean, self.variance
        return Moments(*whole)

    def only(self, kept: Flags) -> "Moments":
        """A copy in which the groups that are not `kept` are empty."""
        return Moments(self.count * kept, self.mean * kept, self.variance * kept)

    def pooled(self) -> "Moments":
        """Each row's groups as one."""
        if self.count.shape[1] == 1:
            return self[:, 0]
        count = self.count.sum(axis=1)
        shares = ratio(self.count, count[:, None])
        mean = (shares * self.mean).sum(axis=1)
        variance = (shares * (self.variance + (self.mean - mean[:, None]) ** 2)).sum(axis=1)
        return Moments(count, mean, variance)

    @property
    def is_binary(self) -> bool:
        """Whether all trials were 0 or 1, or in a measure that was negated, 0 or -1."""
        size = abs(self.mean)
        has_one_sign = bool((self.mean >= 0).all() or (self.mean <= 0).all())
        return has_one_sign and bool((abs(self.variance - size * (1 - size)) < 1e-8).all())


@frozen(eq=False)
class Evidence:
    """One measure, for the cells that have it on both sides."""

    measure: Measure
    cells: Ints
    """Their rows in the comparison's grid."""
    case: Ints
    system: Ints
    history: Moments
    """A row for each cell, and a column for each of the baseline's runs, newest first."""
    current: Moments
    edits: Mapping[int, Collection[int]] = field(factory=dict)
    """For each system, the columns of the first runs after its prompt or config was edited."""
    least_drop: float | None = None
    """How far a cell must fall to be broken, if the user has said."""
    headlines: Collection[int] = ()
    """The systems whose producer leads with the mean of this measure."""
    slices: Callable[[], Sequence[Ints]] = lambda: [np.zeros(0, np.int64)] * 2
    """Returns two arrays: cells, and a number for the system and slice that each is in."""

    @cached_property
    def systems(self) -> dict[int, Ints]:
        return rows_by(self.system)
