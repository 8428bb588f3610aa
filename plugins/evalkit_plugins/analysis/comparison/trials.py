"""A side's results as arrays: for each measure, a row for each case, system and run."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from attrs import astuple, evolve, frozen

from evalkit_plugins.analysis.comparison.arrays import (
    Flags,
    Floats,
    Ints,
    Renumbering,
    first_rows,
    to_digits,
)
from evalkit_plugins.analysis.comparison.inference.moments import Moments
from evalkit_plugins.analysis.comparison.measures import METRIC

_SYSTEM_SHIFT, _CASE_SHIFT = 16, 36
LARGEST = 1e100
"""The largest value that is judged. Larger ones overflow in sums, and a NaN fails no limit."""


def key_of(case: Any, system: Any = 0, age: Any = 0) -> Ints:
    """One number for a case, a system and a run, which sorts in that order. Age 0 is the newest.

    It is negative if the case or the system is.
    """
    key: Ints = case << _CASE_SHIFT | system << _SYSTEM_SHIFT | age
    return key


def case_of(key: Ints) -> Ints:
    return key >> _CASE_SHIFT


def system_of(key: Ints) -> Ints:
    return (key & ((1 << _CASE_SHIFT) - 1)) >> _SYSTEM_SHIFT


@frozen(eq=False)
class Trials:
    """One measure. Each row describes a group of trials, and rows are in the order of `key`."""

    key: Ints
    count: Floats
    mean: Floats
    variance: Floats
    low: Floats
    """The lowest trial. A baseline file does not keep it, so there it is the mean."""

    @classmethod
    def single(cls, key: Ints, values: Floats) -> "Trials":
        ones, zeros = (np.broadcast_to(n, len(key)) for n in (1.0, 0.0))  # which take no memory
        return cls(key, ones, values, zeros, values)

    def __add__(self, other: "Trials") -> "Trials":
        """The rows of both, pooled where their keys are equal."""
        both = self
        if len(other):
            columns = zip(astuple(self, recurse=False), astuple(other, recurse=False), strict=True)
            both = Trials(*map(np.concatenate, columns))
        return both.pooled(both.key)

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, rows: Any) -> "Trials":
        return Trials(*(column[rows] for column in astuple(self, recurse=False)))

    @property
    def case(self) -> Ints:
        return case_of(self.key)

    @property
    def system(self) -> Ints:
        return system_of(self.key)

    @property
    def age(self) -> Ints:
        return self.key & ((1 << _SYSTEM_SHIFT) - 1)

    @property
    def cell(self) -> Ints:
        """The key without the run."""
        return self.key - self.age

    def at(self, keys: Ints) -> Moments:
        """The groups that have these keys, in the same shape. One that is absent is empty."""
        if not len(self):
            return Moments(*np.zeros((3, *keys.shape)))
        rows = np.searchsorted(self.key, keys).clip(max=len(self) - 1)
        return Moments(self.count, self.mean, self.variance)[rows].only(self.key[rows] == keys)

    def equals(self, other: "Trials") -> Flags:
        """The rows whose mean the other measure has too. A baseline of format 1 rounded them."""
        values = other.at(self.key)
        is_equal: Flags = (values.count > 0) & np.isclose(values.mean, self.mean, 1e-9, 1e-9)
        return is_equal

    def pooled(self, keys: Ints) -> "Trials":
        """The rows under new keys, pooled where those are equal. A negative key drops its row."""
        if (keys[1:] > keys[:-1]).all() and (keys[:1] >= 0).all():
            return evolve(self, key=keys)
        order = np.argsort(keys, kind="stable")
        rows = evolve(self, key=keys)[order[keys[order] >= 0]]
        starts = first_rows(rows.key)
        if len(starts) == len(rows):
            return rows
        count = np.add.reduceat(rows.count, starts)
        highest = np.maximum.reduceat(rows.mean, starts)
        is_steady = highest == np.minimum.reduceat(rows.mean, starts)
        mean = to_digits(np.add.reduceat(rows.count * rows.mean, starts) / count, 12)
        mean = np.where(is_steady, highest, mean)
        distance = rows.mean - np.repeat(mean, np.diff(starts, append=len(rows)))
        squares = np.add.reduceat(rows.count * (rows.variance + distance**2), starts)
        low = np.minimum.reduceat(rows.low, starts)
        return Trials(rows.key[starts], count, mean, to_digits(squares / count, 9), low)


NO_TRIALS = Trials.single(np.zeros(0, np.int64), np.zeros(0))


class TrialsByMeasure(dict[str, Trials]):
    """Trials by the keys that `measures` defines. A measure that was never taken has no trials."""

    def __missing__(self, measure: str) -> Trials:
        return NO_TRIALS

    @property
    def metrics(self) -> list[str]:
        return [measure for measure in self if measure.startswith(METRIC)]

    @classmethod
    def nonempty(cls, trials: Mapping[str, Trials]) -> Self:
        return cls({measure: each for measure, each in trials.items() if len(each)})

    def of_run(self, age: int) -> Self:
        return self.nonempty({measure: each[each.age == age] for measure, each in self.items()})

    def renumbered(self, cases: Renumbering, systems: Renumbering | None = None) -> Self:
        renumbered = type(self)()
        for measure, each in self.items():
            system = systems(each.system) if systems else each.system
            renumbered[measure] = each.pooled(key_of(cases(each.case), system, each.age))
        return renumbered
