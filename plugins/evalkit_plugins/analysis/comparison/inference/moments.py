"""The one form that evidence takes: a count, a mean and a variance."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from attrs import field, frozen
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# Shares of a measure's scale.
STEP = 0.25
"""A cell that moves by more has changed materially."""
POINT = 0.1
"""The same for a steady cell, and inclusive: one point on a rating of up to ten."""
MATERIAL = 0.02
"""The same, for the mean of a system's cells."""
ROUNDING = 1e-9
_FEWEST_STEADY_TRIALS = 5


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
        """As these rows of `size` in all. The others are empty."""
        whole = np.zeros((3, size, *self.count.shape[1:]))
        whole[:, rows] = self.count, self.mean, self.variance
        return Moments(*whole)

    def only(self, kept: Flags) -> "Moments":
        """With the other groups emptied."""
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

    @cached_property
    def systems(self) -> dict[int, Ints]:
        return rows_by(self.system)


def beyond_noise(deviation: Any) -> Floats:
    """A change of more than this is material, where noise has this standard deviation."""
    least: Floats = np.clip(3 * deviation, POINT - 2 * ROUNDING, STEP)
    return least


def least_change(cells: Moments) -> Floats:
    """For each cell, a step; or less, if enough trials have shown it to be steady."""
    is_known = cells.count >= _FEWEST_STEADY_TRIALS
    return np.where(is_known, beyond_noise(np.sqrt(cells.variance)), STEP)


def least_material(level: float) -> float:
    """How far a mean must fall from `level` to have fallen materially."""
    return min(MATERIAL, STEP * level) if level > 0 else MATERIAL


def rows_by(numbers: Ints) -> dict[int, Ints]:
    """The rows that have each number, from the lowest number up."""
    order = np.argsort(numbers, kind="stable")
    starts = first_rows(numbers[order])
    return dict(zip(numbers[order[starts]].tolist(), np.split(order, starts)[1:], strict=True))


def first_rows(keys: Ints) -> Ints:
    """Where each group of equal keys starts."""
    return np.flatnonzero(np.diff(keys, prepend=-1))


def dot(one: Floats, other: Floats) -> float:
    # `@` would wake a pool of threads, which then spin and slow everything else.
    return float((one * other).sum())


def scale_of(means: Floats) -> float:
    """The length of a measure's scale: from 0 to its usual extremes, and at least 1."""
    ordered, extremes = np.sort(means), -(-(len(means) - 1) // 20)
    if len(ordered) < 5:
        extremes = 0
    return max(1.0, float(max(ordered[-1 - extremes], 0) - min(ordered[extremes], 0)))


def ratio(top: Any, bottom: Any) -> Floats:
    """0 where there is nothing to divide by."""
    quotient: Floats = np.where(bottom != 0, top / np.where(bottom != 0, bottom, 1), 0.0)
    return quotient


def robust_deviation(distances: Floats) -> float:
    """A standard deviation that a few wild values do not move, from distances to the centre."""
    return 1.4826 * median(abs(distances))


def median(values: Floats) -> float:
    # NumPy's own would import its masked arrays, which takes longer than a small gate.
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
