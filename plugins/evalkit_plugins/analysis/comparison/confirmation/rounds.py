"""Suspects, and the rounds of fresh trials that they get. Higher values are better."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from attrs import astuple, define, field

from evalkit_plugins.analysis.comparison.inference.assessment import Assessment
from evalkit_plugins.analysis.comparison.inference.moments import Flags, Floats, Ints, Moments

Outcome = Literal["confirmed", "unsettled", "flaky"]


class Measured(NamedTuple):
    """One of the comparison's measures."""

    number: int
    assessment: Assessment
    cells: Ints
    """The number of the cell in each of the assessment's rows."""
    share: float
    """Of the chance of a false alarm."""


class Trials(NamedTuple):
    """One side's trials in a round, with a row for each measure and a column for each cell."""

    moments: Moments
    best: Floats
    calls: int


Draw = Callable[[Ints, int], Sequence[Trials]]
"""Makes so many trials of some cells on this change, and then on the base if that is re-run.
It gives none if a harness failed."""


@define(eq=False, kw_only=True)
class Suspect:
    """One measure of a cell, or of all a system's cells, in shares of its scale."""

    measure: Measured
    cells: Ints
    baseline: Moments
    has_base: bool = False
    """Whether the base has been re-run."""
    base: Moments = field(init=False)
    current: Moments = field(init=False)
    """Its fresh trials on each side."""
    best: float = -np.inf
    """The best of its fresh trials on this change."""
    asked: int = 0
    outcome: Outcome = "unsettled"

    def __attrs_post_init__(self) -> None:
        self.base = self.current = Moments(*np.zeros((3, len(self.cells))))

    def add(self, asked: int, current: Trials, base: Trials | None = None) -> None:
        at, factor = (self.measure.number, self.cells), 1 / self.measure.assessment.scale
        self.asked += asked
        self.best = max(self.best, float(current.best[at].max()) * factor)
        self.current = side_by_side([self.current, current.moments[at] * factor]).pooled()
        if base:
            self.has_base = True
            self.base = side_by_side([self.base, base.moments[at] * factor]).pooled()

    @property
    def before(self) -> Moments:
        """What its fresh trials on this change are judged against."""
        return self.base if self.has_base else self.baseline

    def has_trials(self, needed: float = 1) -> Flags:
        """For each cell. Errors and missing values may have taken some trials, but not most."""
        count = np.minimum(self.current.count, self.base.count if self.has_base else np.inf)
        return count >= max(needed, self.asked / 2)


@define
class Rounds:
    """Gets fresh trials for suspects, up to a `cap` on the calls."""

    draw: Draw
    has_base: bool
    cap: int
    is_capped: bool = False
    calls: int = 0
    calls_asked: int = 0

    def run(self, suspects: Sequence[Suspect], wanted: int) -> bool:
        """Whether there was a round. Near the cap it has fewer trials than are `wanted`."""
        if not suspects:
            return False
        cells = np.unique(np.concatenate([suspect.cells for suspect in suspects]))
        calls_a_trial = len(cells) * (2 if self.has_base else 1)
        # A harness may run more than it is asked to, such as every system.
        excess = max(1.0, self.calls / self.calls_asked) if self.calls_asked else 1.0
        trials = min(wanted, int((self.cap - self.calls) / (calls_a_trial * excess)))
        self.is_capped |= trials < wanted
        if trials < (1 if suspects[0].asked else wanted) or not (sides := self.draw(cells, trials)):
            return False
        self.calls += sum(side.calls for side in sides)
        self.calls_asked += calls_a_trial * trials
        for suspect in suspects:
            suspect.add(trials, *sides)
        return True


def default_cap(results: int) -> int:
    return max(400, 8 * results)


def measured(assessments: Sequence[Assessment], cells: Sequence[Ints]) -> list[Measured]:
    """The first measure is the main one. The others together get a third of its share."""
    return [
        Measured(number, assessment, own, 1 / (3 * (len(cells) - 1)) if number else 1.0)
        for number, (assessment, own) in enumerate(zip(assessments, cells, strict=True))
    ]


def side_by_side(columns: Sequence[Moments]) -> Moments:
    return Moments(*np.stack([astuple(column) for column in columns], axis=-1))
